package redistest

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"
)

// Replicated is a deployment that fails over by itself: each primary has one
// replica, and a lone primary has three Sentinels. Roles change, so ask the nodes.
type Replicated struct {
	Nodes     []Node
	Sentinels []Node // none for a Cluster
}

// Node is one process of a Replicated. It keeps its address across restarts.
type Node struct{ n *node }

// LaunchReplicated starts a Single server under Sentinel, or a Cluster, and returns
// once the replicas have caught up. The caller must call Close.
func LaunchReplicated(kind Kind, args ...string) (*Replicated, error) {
	if kind == Mini {
		return nil, fmt.Errorf("launch %s: it has no replicas", kind)
	}
	s, err := Launch(kind, args...)
	if err != nil {
		return nil, err
	}
	r := &Replicated{}
	var joining errgroup.Group
	for _, primary := range s.primaries {
		r.Nodes = append(r.Nodes, Node{primary})
		replica, err := launchNode(kind == Cluster, primary.args)
		if err != nil {
			joining.Go(func() error { return err })
			continue
		}
		r.Nodes, primary.replicas = append(r.Nodes, Node{replica}), []*node{replica}
		joining.Go(func() error { return s.follow(replica, primary) })
	}
	if err = joining.Wait(); err == nil && kind == Single {
		err = r.watch(s.primaries[0])
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("launch %s with replicas: %w", kind, err)
	}
	return r, nil
}

// Close stops every process and removes its files.
func (r *Replicated) Close() {
	for _, n := range append(r.Sentinels, r.Nodes...) {
		n.n.remove()
	}
}

// Addr returns the node's host:port.
func (n Node) Addr() string { return n.n.addr() }

// Do runs a command on a connection of its own. A nil reply is no error.
func (n Node) Do(args ...string) (rueidis.RedisMessage, error) { return n.n.command(args...) }

// Text is Do for a command that replies with a string.
func (n Node) Text(args ...string) (string, error) { return n.n.text(args...) }

// Kill ends the process with SIGKILL and waits until it is gone.
func (n Node) Kill() { n.n.kill() }

// Wipe removes the data of a killed node. It keeps its place in a Cluster.
func (n Node) Wipe() error {
	if err := os.RemoveAll(filepath.Join(n.n.dir, "appendonlydir")); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(n.n.dir, "dump.rdb"))
}

// Start starts a killed node, with args in addition for this once.
func (n Node) Start(args ...string) error {
	usual := n.n.args
	defer func() { n.n.args = usual }()
	n.n.args = append(usual[:len(usual):len(usual)], args...)
	return n.n.start()
}

// Pause stops the process with SIGSTOP.
func (n Node) Pause() error { return pause(n.n.process) }

// Resume ends a pause.
func (n Node) Resume() error { return resume(n.n.process) }
