package main

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// An injector causes a fault and ends it. f starts out as touching the target's
// slots for all processes, and losing nothing; the injector corrects that.
var injectors = map[string]func(r *run, target pair, f *fault) error{
	"kill-primary":  killPrimary,
	"failover":      failOver,
	"restart":       restart,
	"wipe":          wipe,
	"silent-link":   silenceLink,
	"lost-replies":  loseReplies,
	"script-flush":  flushScripts,
	"move-slot":     moveSlots,
	"out-of-memory": fillMemory,
	"kill-app":      killApp,
	"pause-app":     pauseApp,
}

const (
	// outage outlasts every lease, and the time in which a silent link must be noticed.
	outage = 4 * time.Second
	// The milliseconds after which a node that does not answer is taken for dead.
	soon, never = "1000", "600000"
)

// killPrimary lets the replica fall behind first, so that the failover does lose writes.
func killPrimary(r *run, target pair, f *fault) error {
	safe, err := target.catchUp()
	if err != nil {
		return err
	}
	if err := target.replica.Pause(); err != nil {
		return err
	}
	if _, err := target.primary.Do("CLIENT", "KILL", "TYPE", "replica"); err != nil {
		return err
	}
	time.Sleep(500 * time.Millisecond)
	target.primary.Kill()
	f.Loss[rolledBack] = span{safe, now()}
	if err := target.replica.Resume(); err != nil {
		return err
	}

	suspect := func(after, barred string) error {
		if r.config.Sentinel {
			return onEach(r.redis.Sentinels, "SENTINEL", "SET", redistest.SentinelGroup, "down-after-milliseconds", after)
		}
		_, err := target.replica.Do("CONFIG", "SET", "cluster-replica-no-failover", barred)
		alive := slices.DeleteFunc(slices.Clone(r.redis.Nodes), func(n *redistest.Node) bool { return n == target.primary })
		return errors.Join(err, onEach(alive, "CONFIG", "SET", "cluster-node-timeout", after))
	}
	if err := errors.Join(suspect(soon, "no"), target.awaitPromotion(), suspect(never, "yes")); err != nil {
		return err
	}
	if r.config.Sentinel {
		host, port, _ := net.SplitHostPort(target.replica.Addr())
		return target.primary.Start("--replicaof", host, port)
	}
	return target.primary.Start()
}

// failOver loses nothing on a Cluster. Under Sentinel the old primary goes on taking
// writes, which are lost, until it is told to follow the new one.
func failOver(r *run, target pair, f *fault) error {
	if !r.config.Sentinel {
		// A node stands for election, and votes on a shard, once in a few node timeouts.
		timeout := func(after string) error { return onEach(r.redis.Nodes, "CONFIG", "SET", "cluster-node-timeout", after) }
		return errors.Join(timeout(soon), await(func() error {
			_, _ = target.replica.Do("CLUSTER", "FAILOVER") // refused once it has worked
			time.Sleep(500 * time.Millisecond)
			return expect(target.replica, "role:master", "INFO", "replication")
		}), timeout(never))
	}
	safe, err := target.catchUp()
	if err != nil {
		return err
	}
	err = await(func() error { return onEach(r.redis.Sentinels[:1], "SENTINEL", "FAILOVER", redistest.SentinelGroup) })
	if err == nil {
		err = await(func() error { return expect(target.primary, "role:slave", "INFO", "replication") })
	}
	f.Loss[rolledBack] = span{safe, now()}
	return err
}

func restart(_ *run, target pair, _ *fault) error {
	target.primary.Kill()
	time.Sleep(time.Second)
	return target.primary.Start()
}

// wipe restarts a primary empty before any failover, which empties its replica too.
func wipe(_ *run, target pair, f *fault) error {
	target.primary.Kill()
	err := errors.Join(target.primary.Wipe(), target.primary.Start())
	f.Loss[wiped] = span{f.Start, now()}
	return err
}

// silenceLink cuts one process off, from one primary or from everything.
func silenceLink(r *run, target pair, f *fault) error {
	p := r.procs[r.random.IntN(processes)]
	links := []*faultproxy.Proxy{p.links[target.primary.Addr()]}
	if f.Procs = []int{p.number}; r.random.IntN(2) == 0 {
		links, f.Slots = nil, allSlots
		for _, link := range p.links {
			links = append(links, link)
		}
	}
	for _, link := range links {
		link.Silence()
		defer link.Restore()
	}
	time.Sleep(outage)
	return nil
}

// loseReplies works in bursts, since only a connection that is open can lose one.
func loseReplies(r *run, target pair, _ *fault) error {
	for range 24 {
		link := r.procs[r.random.IntN(processes)].links[target.primary.Addr()]
		link.LoseReplies()
		time.Sleep(time.Duration(1+r.random.IntN(60)) * time.Millisecond)
		link.Restore()
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

func flushScripts(r *run, _ pair, f *fault) error {
	f.Slots = nil // it excuses nothing
	for range 10 {
		if err := onEach(r.redis.Nodes, "SCRIPT", "FLUSH"); err != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

func fillMemory(_ *run, target pair, _ *fault) error {
	if _, err := target.primary.Do("CONFIG", "SET", "maxmemory", "1"); err != nil {
		return err
	}
	time.Sleep(outage / 2)
	_, err := target.primary.Do("CONFIG", "SET", "maxmemory", "0")
	return err
}

// moveSlots moves one slot of each package, a few keys at a time, to the next primary.
func moveSlots(r *run, _ pair, f *fault) error {
	f.Slots = nil
	slots := []uint16{
		cacheSlot(cacheKeys()[r.random.IntN(4)]), bloomSlot, lockSlot(lockKeys[r.random.IntN(len(lockKeys))]), hotkeySlot,
		buyerSlot(buyer(r.random), r.shards), cartSlot(strconv.Itoa(r.random.Int())),
	}
	for _, slot := range slots {
		pairs, err := r.settledPairs()
		if err != nil {
			return err
		}
		from := slices.IndexFunc(pairs, func(p pair) bool { return p.slots.has(slot) })
		f.Slots = append(f.Slots, slotRange{First: slot, Last: slot})
		if err := moveSlot(strconv.Itoa(int(slot)), pairs[from], pairs[(from+1)%len(pairs)]); err != nil {
			return err
		}
	}
	f.Loss[moved] = span{f.Start, now()}
	return nil
}

func moveSlot(slot string, from, to pair) error {
	fromID, fromErr := from.primary.Text("CLUSTER", "MYID")
	toID, toErr := to.primary.Text("CLUSTER", "MYID")
	_, importErr := to.primary.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	_, migrateErr := from.primary.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	if err := errors.Join(fromErr, toErr, importErr, migrateErr); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(to.primary.Addr())
	for batch := 1; ; batch *= 2 {
		time.Sleep(40 * time.Millisecond)
		reply, err := from.primary.Do("CLUSTER", "GETKEYSINSLOT", slot, strconv.Itoa(batch))
		if err != nil {
			return err
		}
		keys, err := reply.AsStrSlice()
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			return onEach([]*redistest.Node{to.primary, from.primary}, "CLUSTER", "SETSLOT", slot, "NODE", toID)
		}
		if _, err := from.primary.Do(append([]string{"MIGRATE", host, port, "", "0", "30000", "KEYS"}, keys...)...); err != nil {
			return err
		}
	}
}

// killApp spares the first process, whose goroutines and memory then tell of the whole run.
func killApp(r *run, _ pair, f *fault) (err error) {
	i := 1 + r.random.IntN(processes-1)
	f.Procs, f.Slots = []int{r.procs[i].number}, allSlots
	r.procs[i].kill()
	time.Sleep(outage / 2)
	r.procs[i], err = r.startProcess()
	return err
}

func pauseApp(r *run, _ pair, f *fault) error {
	p := r.procs[r.random.IntN(processes)]
	f.Procs, f.Slots = []int{p.number}, allSlots
	if err := p.pause(); err != nil {
		return err
	}
	time.Sleep(outage)
	return p.resume()
}
