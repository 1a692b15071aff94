package redistest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// SentinelGroup is the name under which Sentinels know their primary.
const SentinelGroup = "shop"

// sentinelConfig suspects a primary only after ten minutes, so that a busy
// machine causes no failover. Whoever wants one lowers down-after-milliseconds.
const sentinelConfig = `bind %[1]s
port %[2]s
sentinel monitor %[3]s %[1]s %[4]s 2
sentinel down-after-milliseconds %[3]s 600000
sentinel failover-timeout %[3]s 4000
`

// watch starts three Sentinels, and waits until each knows the others and the replica.
func (r *Replicated) watch(primary *node) error {
	const sentinels = 3
	for range sentinels {
		n, err := launchSentinel(primary)
		if err != nil {
			return err
		}
		r.Sentinels = append(r.Sentinels, &Node{n: n})
		// With the usual periods, each change of roles takes ten seconds to be noticed.
		_, err = n.command("SENTINEL", "DEBUG", "INFO-PERIOD", "500", "PUBLISH-PERIOD", "500", "TILT-TRIGGER", "60000")
		if err != nil {
			return err
		}
	}
	return poll("introduce the Sentinels", func() (bool, error) {
		for _, s := range r.Sentinels {
			if info, err := s.Text("INFO", "sentinel"); !strings.Contains(info, "slaves=1,sentinels=3") {
				return false, err
			}
		}
		return true, nil
	})
}

func launchSentinel(primary *node) (*node, error) {
	var failure error
	for range portAttempts {
		dir, err := os.MkdirTemp("", "redistest-")
		if err != nil {
			return nil, err
		}
		n := &node{dir: dir, port: pickPort()}
		if failure = n.startSentinel(primary); failure == nil {
			return n, nil
		}
		n.remove()
	}
	return nil, failure
}

func (n *node) startSentinel(primary *node) error {
	config, log := filepath.Join(n.dir, "sentinel.conf"), filepath.Join(n.dir, "log")
	if err := os.WriteFile(config, fmt.Appendf(nil, sentinelConfig, host, n.port, SentinelGroup, primary.port), 0o600); err != nil {
		return err
	}
	cmd := exec.Command(binary, config, "--sentinel", "--logfile", log)
	cmd.Dir = n.dir
	if err := n.spawn(cmd); err != nil {
		return err
	}
	return poll("start a Sentinel", func() (bool, error) {
		text, _ := os.ReadFile(log) // it may not be there yet
		select {
		case <-n.exited:
			return false, fmt.Errorf("it exited with this log:\n%s", text)
		default:
			return strings.Contains(string(text), "+monitor"), nil
		}
	})
}
