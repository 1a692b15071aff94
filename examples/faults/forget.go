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
func killWithLaggingReplica(s *strike) error {
	if err := s.target.replica.Pause(); err != nil {
		return err
	}
	time.Sleep(forgetting)
	s.target.primary.Kill()
	s.Forgets = true
	return s.promote(s.target)
}

func killWithCutOffReplica(s *strike) error {
	if err := s.killAlone(); err != nil {
		return err
	}
	return s.promote(s.target)
}

// killWitness is killWithCutOffReplica with a process that dies before it can hand its writes back.
func killWitness(s *strike) error {
	if err := s.killAlone(); err != nil {
		return err
	}
	p := s.proc(s.victim)
	p.kill()
	s.Died = p.number
	if err := s.promote(s.target); err != nil {
		return err
	}
	return s.replace(s.victim)
}

// killAlone stops and detaches the replica, lets the primary confirm writes without it, and kills the primary.
func (s *strike) killAlone() error {
	safe, err := s.target.catchUp()
	if err != nil {
		return err
	}
	if err := s.target.replica.Pause(); err != nil {
		return err
	}
	if _, err := s.target.primary.Do("CLIENT", "KILL", "TYPE", "replica"); err != nil {
		return err
	}
	if s.name == onSentinel {
		time.Sleep(3500 * time.Millisecond) // until then, writes take the replica for promoted, and fail
	}
	time.Sleep(forgetting)
	s.killAndLose(safe)
	return nil
}

// killAndLose kills a primary whose writes since some time will be gone.
func (s *strike) killAndLose(since instant) {
	s.target.primary.Kill()
	s.Forgets, s.Lost = true, span{since, now()}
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
func demote(s *strike) error {
	switch s.name {
	case onAddress:
		defer s.moveAddress(s.target.replica)
		if _, err := s.target.primary.Do("FAILOVER"); err != nil {
			return err
		}
		return s.target.awaitPromotion()
	case onSentinel:
		s.Forgets = true
		if err := await(func() error { return onEach(s.sentinels[:1], "SENTINEL", "FAILOVER", redistest.SentinelGroup) }); err != nil {
			return err
		}
		return await(func() error { return expect(s.target.primary, "role:slave", "INFO", "replication") })
	}
	// A node stands for election, and votes on a shard, once in a few node timeouts.
	timeout := func(after string) error { return onEach(s.redis.Nodes, "CONFIG", "SET", "cluster-node-timeout", after) }
	return errors.Join(timeout(soon), await(func() error {
		_, _ = s.target.replica.Do("CLUSTER", "FAILOVER") // refused once it has worked
		time.Sleep(500 * time.Millisecond)
		return expect(s.target.replica, "role:master", "INFO", "replication")
	}), timeout(never))
}

func restart(s *strike) error {
	s.target.primary.Kill()
	time.Sleep(time.Second)
	return s.target.primary.Start()
}

// restartFromSnapshot brings a primary back as it was a while ago, and its replica follows it there.
func restartFromSnapshot(s *strike) error {
	saved := now()
	if err := await(func() error { return expect(s.target.primary, "OK", "SAVE") }); err != nil {
		return err
	}
	time.Sleep(forgetting)
	s.killAndLose(saved)
	if err := s.target.primary.Start("--appendonly", "no"); err != nil {
		return err
	}
	return await(func() error {
		if err := expect(s.target.primary, "OK", "CONFIG", "SET", "appendonly", "yes"); err != nil {
			return err
		}
		return expect(s.target.primary, "aof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0", "INFO", "persistence")
	})
}

// wipe restarts a primary empty before any failover, which empties its replica too.
func wipe(s *strike) error {
	s.killAndLose(s.recovered) // the databases have what is older
	return errors.Join(s.target.primary.Wipe(), s.target.primary.Start())
}
