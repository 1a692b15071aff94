package main

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// recovery is how long an experiment goes on after the server was replaced: past the
// three seconds for which this library holds calls back, and short of redsync's expiry.
const recovery = 4 * time.Second

// A mishap is a Redis that is about to forget. An experiment writes, calls mark,
// writes what is to be lost, and calls strike.
type mishap struct {
	addr   string // stays the same throughout, as a managed service's does
	mark   func() error
	strike func() error
	watch  time.Duration // how long to look for harm after the strike
}

var mishaps = []struct {
	name  string
	stage func(*harness.Turn) (mishap, error)
}{
	{"a failover to a replica that was cut off", lossyFailover},
	{"a restart from an old snapshot", oldSnapshot},
	{"eviction under volatile-lru", eviction("volatile-lru")},
	{"eviction under allkeys-lru", eviction("allkeys-lru")},
}

// A node is a server of a mishap, with a client for staging it.
type node struct {
	*redistest.Server
	t     *harness.Turn
	admin rueidis.Client
}

func launchNode(t *harness.Turn, args ...string) (node, error) {
	server, err := launchRedis(t, args...)
	if err != nil {
		return node{}, err
	}
	admin, err := connect(t, server.ClientOption())
	return node{server, t, admin}, err
}

func (n node) addr() string { return n.Addrs()[0] }

func (n node) do(args ...string) error {
	return n.admin.Do(n.t.Context(), n.admin.B().Arbitrary(args...).Build()).Error()
}

// movingAddress leads to the node until it is given another target.
func (n node) movingAddress() (*faultproxy.Proxy, error) {
	address, err := faultproxy.Start(n.addr())
	if err == nil {
		closeWithTurn(n.t, address.Close)
	}
	return address, err
}

// catchUp returns once the node has all that its primary has taken so far.
func (n node) catchUp(primary node) error {
	key := fmt.Sprint("caught-up:", time.Now().UnixNano())
	if err := primary.do("SET", key, ""); err != nil {
		return err
	}
	return waitUntil("the replica caught up", func() (bool, error) { return n.do("GET", key) == nil, nil })
}

func lossyFailover(t *harness.Turn) (mishap, error) {
	primary, err := launchNode(t, "--repl-diskless-sync", "no")
	if err != nil {
		return mishap{}, err
	}
	host, port, _ := net.SplitHostPort(primary.addr())
	replica, err := launchNode(t, "--replicaof", host, port)
	if err != nil {
		return mishap{}, err
	}
	address, err := primary.movingAddress()
	if err != nil {
		return mishap{}, err
	}
	mark := func() error {
		return cmp.Or(replica.catchUp(primary),
			replica.do("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong"),
			primary.do("CLIENT", "KILL", "TYPE", "replica"))
	}
	strike := func() error {
		primary.Kill(0)
		defer address.Retarget(replica.addr())
		return replica.do("REPLICAOF", "NO", "ONE")
	}
	return mishap{address.Addr(), mark, strike, recovery}, replica.catchUp(primary)
}

func oldSnapshot(t *harness.Turn) (mishap, error) {
	dir, err := os.MkdirTemp("", "bench-snapshot-")
	if err != nil {
		return mishap{}, err
	}
	t.Cleanup(func() error { return os.RemoveAll(dir) })
	first, err := launchNode(t, "--dir", dir)
	if err != nil {
		return mishap{}, err
	}
	address, err := first.movingAddress()
	if err != nil {
		return mishap{}, err
	}
	strike := func() error {
		first.Kill(0)
		second, err := launchNode(t, "--dir", dir)
		if err == nil {
			address.Retarget(second.addr())
		}
		return err
	}
	return mishap{address.Addr(), func() error { return first.do("SAVE") }, strike, recovery}, nil
}

// eviction has another program cache twice what the server may hold.
func eviction(policy string) func(*harness.Turn) (mishap, error) {
	const memory, pageSize = 16 << 20, 64 << 10
	return func(t *harness.Turn) (mishap, error) {
		server, err := launchNode(t, "--maxmemory", fmt.Sprint(memory), "--maxmemory-policy", policy)
		if err != nil {
			return mishap{}, err
		}
		strike := func() (err error) {
			time.Sleep(t.Span(time.Second)) // Redis tells the age of keys in whole seconds
			page := strings.Repeat("x", pageSize)
			for n := 0; n < 2*memory/pageSize && err == nil; n++ {
				err = server.do("SET", fmt.Sprint("page:", n), page, "EX", "3600")
			}
			return err
		}
		return mishap{server.addr(), func() error { return nil }, strike, settling}, nil
	}
}

// lookFor calls look until it has found the worst, or the time to watch is over.
func (m mishap) lookFor(t *harness.Turn, look func() (worst bool)) {
	const pause = 20 * time.Millisecond
	for ends := time.Now().Add(t.Span(m.watch)); !look() && time.Now().Before(ends); {
		time.Sleep(pause)
	}
}
