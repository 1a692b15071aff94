package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// The deployments, by how clients find a primary.
const (
	onAddress  = "address" // one that moves, as a managed service's does
	onCluster  = "cluster"
	onSentinel = "sentinel"
)

// addresses returns what a process may dial.
func (r *run) addresses() (addrs []string) {
	if r.name == onAddress {
		return r.config.Entries
	}
	for _, node := range slices.Concat(r.redis.Nodes, r.sentinels) {
		addrs = append(addrs, node.Addr())
	}
	return addrs
}

// moveAddress sends new connections to another node, and leaves the open ones where they are.
func (r *run) moveAddress(to *redistest.Node) {
	r.fleet.Lock()
	defer r.fleet.Unlock()
	r.config.Entries = []string{to.Addr()}
	for _, p := range r.procs {
		p.links[to.Addr()].Retarget(to.Addr())
	}
}

// pair is a primary and its replica.
type pair struct {
	primary, replica *redistest.Node
	slots            slotSet
}

// await waits for something that Redis does by itself.
func await(try func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return insist(ctx, try)
}

// expect fails unless the reply to a command holds the wanted text.
func expect(node *redistest.Node, want string, command ...string) error {
	reply, err := node.Text(command...)
	if err == nil && !strings.Contains(reply, want) {
		err = fmt.Errorf("%v on %s has no %q:\n%s", command, node.Addr(), want, reply)
	}
	return err
}

func onEach(nodes []*redistest.Node, command ...string) error {
	for _, node := range nodes {
		if _, err := node.Do(command...); err != nil {
			return err
		}
	}
	return nil
}

func field(info, name string) string {
	_, rest, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// pairs asks the nodes for their roles, and fails unless each primary has a live
// replica and all agree on who serves what.
func (r *run) pairs() ([]pair, error) {
	var pairs []pair
	for _, node := range r.redis.Nodes {
		info, err := node.Text("INFO", "replication")
		if err != nil {
			return nil, err
		}
		followed := net.JoinHostPort(field(info, "master_host"), field(info, "master_port"))
		i := slices.IndexFunc(r.redis.Nodes, func(n *redistest.Node) bool { return n.Addr() == followed })
		if i >= 0 && field(info, "master_link_status") == "up" {
			pairs = append(pairs, pair{primary: r.redis.Nodes[i], replica: node, slots: allSlots})
		}
	}
	if 2*len(pairs) != len(r.redis.Nodes) {
		return nil, errors.New("a primary has no live replica")
	}
	for _, sentinel := range r.sentinels {
		if err := expect(sentinel, "status=ok,address="+pairs[0].primary.Addr()+",", "INFO", "sentinel"); err != nil {
			return nil, err
		}
	}
	if r.name != onCluster {
		return pairs, nil
	}
	for i, node := range r.redis.Nodes {
		if err := expect(node, "cluster_state:ok", "CLUSTER", "INFO"); err != nil {
			return nil, err
		}
		served, err := slotsByPrimary(node)
		if err != nil {
			return nil, err
		}
		for j := range pairs {
			slots := served[pairs[j].primary.Addr()]
			if slots == nil || i > 0 && !slices.Equal(slots, pairs[j].slots) {
				return nil, errors.New("the nodes disagree on the slots")
			}
			pairs[j].slots = slots
		}
	}
	return pairs, nil
}

func slotsByPrimary(node *redistest.Node) (map[string]slotSet, error) {
	const firstSlotField = 8
	nodes, err := node.Text("CLUSTER", "NODES")
	served := map[string]slotSet{}
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line)
		addr, _, _ := strings.Cut(fields[1], "@")
		for _, text := range fields[firstSlotField:] {
			var r slotRange
			if n, _ := fmt.Sscanf(text, "%d-%d", &r.First, &r.Last); n == 1 {
				r.Last = r.First
			}
			served[addr] = append(served[addr], r)
		}
	}
	return served, err
}

func (r *run) settledPairs() (pairs []pair, err error) {
	err = await(func() (err error) { pairs, err = r.pairs(); return err })
	return pairs, err
}

// catchUp returns a time before which every write of the primary is on its replica.
func (p pair) catchUp() (instant, error) {
	offset := func(node *redistest.Node) (int64, error) {
		info, err := node.Text("INFO", "replication")
		if err != nil {
			return 0, err
		}
		return strconv.ParseInt(field(info, "master_repl_offset"), 10, 64)
	}
	at := now()
	target, err := offset(p.primary)
	if err != nil {
		return 0, err
	}
	return at, await(func() error {
		reached, err := offset(p.replica)
		if err == nil && reached < target {
			err = errors.New("the replica lags")
		}
		return err
	})
}

func (p pair) awaitPromotion() error {
	return await(func() error { return expect(p.replica, "role:master", "INFO", "replication") })
}
