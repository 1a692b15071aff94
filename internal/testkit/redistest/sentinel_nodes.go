package redistest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"
)

// Replicated is a deployment that fails over by itself: each primary has one
// replica, and a lone primary has three Sentinels. Roles change, so ask the nodes.
type Replicated struct {
	Nodes     []*Node
	Sentinels []*Node // none for a Cluster
}

// Node is one process of a Replicated. It keeps its address across restarts,
// and is not safe for concurrent use.
type Node struct {
	n      *node
	client rueidis.Client // nil until Do needs it
}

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
		r.Nodes = append(r.Nodes, &Node{n: primary})
		replica, err := launchNode(kind == Cluster, primary.args)
		if err != nil {
			joining.Go(func() error { return err })
			continue
		}
		r.Nodes, primary.replicas = append(r.Nodes, &Node{n: replica}), []*node{replica}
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
	for _, n := range slices.Concat(r.Sentinels, r.Nodes) {
		n.Kill()
		n.n.remove()
	}
}

// Addr returns the node's host:port.
func (n *Node) Addr() string { return n.n.addr() }

// Do runs a command. It stays connected, since closing a client takes far longer
// than a command, and connects again if a change of roles has dropped it.
func (n *Node) Do(args ...string) (rueidis.RedisMessage, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if n.client == nil {
		option := optionFor(n.Addr())
		option.ForceSingleClient, option.DisableCache, option.DisableRetry, option.PipelineMultiplex = true, true, true, -1
		client, err := rueidis.NewClient(option)
		if err != nil {
			return rueidis.RedisMessage{}, fmt.Errorf("connect to %s: %w", n.Addr(), err)
		}
		n.client = client
	}
	_ = n.client.Do(ctx, n.client.B().Ping().Build()) // finds out if the connection is dead
	reply, err := n.client.Do(ctx, n.client.B().Arbitrary(args...).Build()).ToMessage()
	if err != nil {
		return reply, fmt.Errorf("%s on %s: %w", args[0], n.Addr(), err)
	}
	return reply, nil
}

// Text is Do for a command that replies with a string.
func (n *Node) Text(args ...string) (string, error) {
	reply, err := n.Do(args...)
	if err != nil {
		return "", err
	}
	return reply.ToString()
}

// Kill ends the process with SIGKILL and waits until it is gone.
func (n *Node) Kill() {
	n.n.kill()
	if n.client != nil {
		n.client.Close()
		n.client = nil
	}
}

// Wipe removes the data of a killed node. It keeps its place in a Cluster.
func (n *Node) Wipe() error {
	if err := os.RemoveAll(filepath.Join(n.n.dir, "appendonlydir")); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(n.n.dir, "dump.rdb"))
}

// Start starts a killed node, with args in addition for this once.
func (n *Node) Start(args ...string) error {
	usual := n.n.args
	defer func() { n.n.args = usual }()
	n.n.args = slices.Concat(usual, args)
	return n.n.start()
}

// Pause stops the process with SIGSTOP.
func (n *Node) Pause() error { return pause(n.n.process) }

// Resume ends a pause.
func (n *Node) Resume() error { return resume(n.n.process) }
