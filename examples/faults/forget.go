package main

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// These faults replace a primary, or make it forget writes.

// forgetting is how long a primary takes writes that it is going to lose.
const forgetting = time.Second

// killWithLaggingReplica stops the replica but leaves it attached, so writes wait for it in vain.
func killWithLaggingReplica(r *run, target pair, _ *fault) error {
	if err := target.replica.Pause(); err != nil {
		return err
	}
	time.Sleep(forgetting)
	target.primary.Kill()
	return r.promote(target)
}

func killWithCutOffReplica(r *run, target pair, _ *fault) error {
	if err := r.cutOff(target); err != nil {
		return err
	}
	target.primary.Kill()
	return r.promote(target)
}

// killWitness is killWithCutOffReplica with a process that dies before it can hand its writes back.
func killWitness(r *run, target pair, f *fault) error {
	safe, err := target.catchUp()
	if err != nil {
		return err
	}
	if err := r.cutOff(target); err != nil {
		return err
	}
	i := r.mortal()
	target.primary.Kill()
	r.procs[i].kill()
	f.Died, f.Lost = r.procs[i].number, span{safe, now()}
	if err := r.promote(target); err != nil {
		return err
	}
	r.procs[i], err = r.startProcess()
	return err
}

// cutOff stops and detaches the replica, and lets the primary confirm writes without it.
func (r *run) cutOff(target pair) error {
	if err := target.replica.Pause(); err != nil {
		return err
	}
	if _, err := target.primary.Do("CLIENT", "KILL", "TYPE", "replica"); err != nil {
		return err
	}
	if r.name == onSentinel {
		time.Sleep(3500 * time.Millisecond) // until then, writes take the replica for promoted, and fail
	}
	time.Sleep(forgetting)
	return nil
}

// promote has a stopped replica take over from its dead primary, which then comes back to follow it.
func (r *run) promote(target pair) error {
	if err := target.replica.Resume(); err != nil {
		return err
	}
	if r.name == onAddress {
		if _, err := target.replica.Do("REPLICAOF", "NO", "ONE"); err != nil {
			return err
		}
		r.moveAddress(target.replica)
	} else if err := r.elect(target); err != nil {
		return err
	}
	if r.name == onCluster {
		return target.primary.Start()
	}
	host, port, _ := net.SplitHostPort(target.replica.Addr())
	return target.primary.Start("--replicaof", host, port)
}

// elect lets the Sentinels or the Cluster notice the dead primary, until they have replaced it.
func (r *run) elect(target pair) error {
	suspect := func(after, barred string) error {
		if r.name == onSentinel {
			return onEach(r.sentinels, "SENTINEL", "SET", redistest.SentinelGroup, "down-after-milliseconds", after)
		}
		_, err := target.replica.Do("CONFIG", "SET", "cluster-replica-no-failover", barred)
		alive := slices.DeleteFunc(slices.Clone(r.redis.Nodes), func(n *redistest.Node) bool { return n == target.primary })
		return errors.Join(err, onEach(alive, "CONFIG", "SET", "cluster-node-timeout", after))
	}
	return errors.Join(suspect(soon, "no"), target.awaitPromotion(), suspect(never, "yes"))
}

// demote makes the primary a replica while it runs. Behind one address it keeps its
// connections. Under Sentinel it goes on taking writes, which are lost, until it is
// told to follow the new primary.
func demote(r *run, target pair, _ *fault) error {
	switch r.name {
	case onAddress:
		defer r.moveAddress(target.replica)
		if _, err := target.primary.Do("FAILOVER"); err != nil {
			return err
		}
		return target.awaitPromotion()
	case onSentinel:
		if err := await(func() error { return onEach(r.sentinels[:1], "SENTINEL", "FAILOVER", redistest.SentinelGroup) }); err != nil {
			return err
		}
		return await(func() error { return expect(target.primary, "role:slave", "INFO", "replication") })
	}
	// A node stands for election, and votes on a shard, once in a few node timeouts.
	timeout := func(after string) error { return onEach(r.redis.Nodes, "CONFIG", "SET", "cluster-node-timeout", after) }
	return errors.Join(timeout(soon), await(func() error {
		_, _ = target.replica.Do("CLUSTER", "FAILOVER") // refused once it has worked
		time.Sleep(500 * time.Millisecond)
		return expect(target.replica, "role:master", "INFO", "replication")
	}), timeout(never))
}

func restart(_ *run, target pair, _ *fault) error {
	target.primary.Kill()
	time.Sleep(time.Second)
	return target.primary.Start()
}

// restartFromSnapshot brings a primary back as it was a while ago, and its replica follows it there.
func restartFromSnapshot(_ *run, target pair, _ *fault) error {
	if err := await(func() error { return expect(target.primary, "OK", "SAVE") }); err != nil {
		return err
	}
	time.Sleep(forgetting)
	target.primary.Kill()
	if err := target.primary.Start("--appendonly", "no"); err != nil {
		return err
	}
	return await(func() error {
		if err := expect(target.primary, "OK", "CONFIG", "SET", "appendonly", "yes"); err != nil {
			return err
		}
		return expect(target.primary, "aof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0", "INFO", "persistence")
	})
}

// wipe restarts a primary empty before any failover, which empties its replica too.
func wipe(_ *run, target pair, _ *fault) error {
	target.primary.Kill()
	return errors.Join(target.primary.Wipe(), target.primary.Start())
}
