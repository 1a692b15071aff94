package redistest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	host = "127.0.0.1"

	serverVariable = "SHOPCACHE_TEST_SERVER"
	secureVariable = "SHOPCACHE_TEST_SECURE"

	// patience bounds every wait for a server. Only a broken one uses it up.
	patience = 30 * time.Second

	// Ports come from below the range that systems hand out by themselves, so
	// no outgoing connection takes the port of a killed node.
	firstPort, lastPort = 12000, 32000
	portAttempts        = 20
)

var (
	binary = cmp.Or(os.Getenv(serverVariable), "redis-server")

	errPortTaken = errors.New("port is taken")

	portDeck   = rand.Perm(lastPort - firstPort)
	portsDealt atomic.Int32
)

// node is one redis-server, whose ports and folder outlast its process.
type node struct {
	dir     string
	args    []string
	port    string
	busPort string // empty outside a Cluster

	replicas []*node

	process *os.Process   // nil unless started
	exited  chan struct{} // closed once process has been reaped
}

// launchNode starts a node on random ports, and on others if the server finds
// one of them taken.
func launchNode(clustered bool, args []string) (*node, error) {
	for range portAttempts {
		dir, err := os.MkdirTemp("", "redistest-")
		if err != nil {
			return nil, err
		}
		n := &node{dir: dir, args: args, port: pickPort()}
		if clustered {
			n.busPort = pickPort()
		}
		if err = n.start(); err == nil {
			return n, nil
		}
		n.remove()
		if !errors.Is(err, errPortTaken) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("no free port in %d attempts", portAttempts)
}

// pickPort deals ports like cards, so that a new node does not get the port of
// one that a parallel test has killed.
func pickPort() string {
	return strconv.Itoa(firstPort + portDeck[int(portsDealt.Add(1))%len(portDeck)])
}

func (n *node) addr() string { return net.JoinHostPort(host, n.port) }

func (n *node) command(args ...string) (rueidis.RedisMessage, error) {
	return command(optionFor(n.addr()), args...)
}

// start runs the process and waits until it is ready. It learns that from the
// log, because whatever answers on the port might be someone else's server.
func (n *node) start() error {
	log, err := os.Create(filepath.Join(n.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	args, err := n.portArgs()
	if err != nil {
		return err
	}
	args = append(args, "--bind", host, "--save", "", "--appendonly", "no")
	if n.busPort != "" {
		args = append(args, "--cluster-enabled", "yes", "--cluster-port", n.busPort)
	}
	cmd := exec.Command(binary, append(args, n.args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, log, log
	if err := n.spawn(cmd); err != nil {
		return err
	}
	if err := poll("start "+binary, func() (bool, error) { return n.ready(log.Name()) }); err != nil {
		n.kill()
		return err
	}
	return nil
}

func (n *node) spawn(cmd *exec.Cmd) error {
	dieWithParent(cmd)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// For Linux the parent is the thread that started the child, so that
		// thread has to last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	n.process, n.exited = cmd.Process, exited
	return nil
}

func (n *node) ready(logPath string) (bool, error) {
	exited := false
	select {
	case <-n.exited:
		exited = true
	default:
	}
	data, err := os.ReadFile(logPath)
	log := string(data)
	switch {
	case err != nil:
		return false, err
	case !exited:
		return strings.Contains(log, "Ready to accept connections"), nil
	case strings.Contains(log, "already in use"):
		return false, errPortTaken
	}
	return false, fmt.Errorf("it exited with this log:\n%s", log)
}

func (n *node) kill() {
	if n.process != nil {
		_ = n.process.Kill()
		<-n.exited
		n.process = nil
	}
}

func (n *node) restart() error {
	n.kill()
	return n.start()
}

func (n *node) remove() {
	for _, replica := range n.replicas {
		replica.remove()
	}
	n.kill()
	_ = os.RemoveAll(n.dir)
}

// poll calls done until it reports true or fails, or patience runs out.
func poll(what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		ok, err := done()
		if err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		if ok {
			return nil
		}
	}
	return fmt.Errorf("%s: not done after %s", what, patience)
}
