package redistest

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// AddReplicas gives each of the numbered primaries, or with no number every one,
// one more replica, and returns once they have caught up. Like the rest of this
// file it needs a real server of the test's own, and panics on any other.
func (s *Server) AddReplicas(tb testing.TB, primaries ...int) {
	tb.Helper()
	s.killable(0)
	var joining errgroup.Group
	defer func() { require.NoError(tb, joining.Wait()) }()
	for i, primary := range s.primaries {
		if len(primaries) > 0 && !slices.Contains(primaries, i) {
			continue
		}
		replica, err := launchNode(s.kind == Cluster, primary.args)
		require.NoError(tb, err)
		primary.replicas = append(primary.replicas, replica)
		joining.Go(func() error { return s.follow(replica, primary) })
	}
}

// PauseReplicas stops the replicas of primary i with SIGSTOP and drops their
// links, so that they miss every later write. It waits until they have all earlier ones.
func (s *Server) PauseReplicas(tb testing.TB, i int) {
	tb.Helper()
	primary := s.killable(i)
	require.NoError(tb, primary.awaitReplicas())
	for _, replica := range primary.replicas {
		require.NoError(tb, pause(replica.process))
	}
	_, err := primary.command("CLIENT", "KILL", "TYPE", "replica")
	require.NoError(tb, err)
}

// ResumeReplicas ends a pause, and returns once the replicas have caught up.
func (s *Server) ResumeReplicas(tb testing.TB, i int) {
	tb.Helper()
	primary := s.killable(i)
	for _, replica := range primary.replicas {
		require.NoError(tb, resume(replica.process))
	}
	require.NoError(tb, primary.awaitReplicas())
}

// Failover kills primary i and promotes its first replica, which it resumes if
// it is paused. That becomes primary i, at its own address, and the other replicas
// follow it. Failover returns once every primary agrees. A Cluster's clients find
// the way by themselves; a single server needs a new client.
func (s *Server) Failover(tb testing.TB, i int) {
	tb.Helper()
	old := s.killable(i)
	require.NotEmpty(tb, old.replicas, "primary %d has no replica to promote", i)
	old.kill()
	for _, replica := range old.replicas {
		require.NoError(tb, resume(replica.process))
	}
	heir := old.replicas[0]
	heir.replicas, old.replicas = old.replicas[1:], nil
	s.primaries[i] = heir
	old.remove()
	require.NoError(tb, s.promote(heir))
	for _, replica := range heir.replicas {
		require.NoError(tb, s.point(replica, heir))
	}
	require.NoError(tb, heir.awaitReplicas())
	if s.kind == Cluster {
		require.NoError(tb, s.forget(old))
	}
}

// forget drops a dead primary from the Cluster. Until its death is noticed, Redis 8
// can take it for its shard's primary, and give that shard no slots in CLUSTER SHARDS.
func (s *Server) forget(dead *node) error {
	for _, primary := range s.primaries {
		for _, n := range append([]*node{primary}, primary.replicas...) {
			nodes, err := n.text("CLUSTER", "NODES")
			for line := range strings.Lines(strings.TrimPrefix(nodes, "txt:")) {
				if id, rest, _ := strings.Cut(line, " "); strings.HasPrefix(rest, dead.addr()+"@") {
					_, err = n.command("CLUSTER", "FORGET", id)
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Server) follow(replica, primary *node) error {
	if _, err := primary.command("CONFIG", "SET", "repl-diskless-sync-delay", "0"); err != nil {
		return err
	}
	if s.kind == Cluster {
		for _, peer := range s.primaries {
			if _, err := replica.command("CLUSTER", "MEET", host, peer.port, peer.busPort); err != nil {
				return err
			}
		}
		err := poll("meet the Cluster", func() (bool, error) {
			info, err := replica.text("CLUSTER", "INFO")
			return strings.Contains(info, "cluster_slots_assigned:"+strconv.Itoa(clusterSlots)), err
		})
		if err != nil {
			return err
		}
	}
	if err := s.point(replica, primary); err != nil {
		return err
	}
	return primary.awaitReplicas()
}

func (s *Server) point(replica, primary *node) error {
	step := []string{"REPLICAOF", host, primary.port}
	if s.kind == Cluster {
		id, err := primary.text("CLUSTER", "MYID")
		if err != nil {
			return err
		}
		step = []string{"CLUSTER", "REPLICATE", id}
	}
	_, err := replica.command(step...)
	return err
}

// promote does not wait for the Cluster to notice the death: a node timeout short
// enough for a test would also fail healthy nodes on a busy machine.
func (s *Server) promote(heir *node) error {
	if s.kind != Cluster {
		_, err := heir.command("REPLICAOF", "NO", "ONE")
		return err
	}
	if _, err := heir.command("CLUSTER", "FAILOVER", "TAKEOVER"); err != nil {
		return err
	}
	for _, n := range s.primaries {
		err := poll("spread word of the promotion", func() (bool, error) {
			nodes, err := n.text("CLUSTER", "NODES")
			return slices.ContainsFunc(strings.Split(nodes, "\n"), func(line string) bool {
				const firstSlotField = 8
				return strings.Contains(line, " "+heir.addr()+"@") && len(strings.Fields(line)) > firstSlotField
			}), err
		})
		if err != nil {
			return err
		}
	}
	return awaitCluster(heir)
}

// awaitReplicas waits until n's replicas are online and have all that it has now.
func (n *node) awaitReplicas() error {
	target := int64(-1)
	return poll("replicate", func() (bool, error) {
		info, err := n.text("INFO", "replication")
		if err != nil || strings.Count(info, "state=online") < len(n.replicas) {
			return false, err
		}
		if target < 0 {
			target = offsetIn(info)
		}
		for _, replica := range n.replicas {
			info, err := replica.text("INFO", "replication")
			if err != nil || !strings.Contains(info, "master_link_status:up") || offsetIn(info) < target {
				return false, err
			}
		}
		return true, nil
	})
}

func offsetIn(info string) int64 {
	_, rest, _ := strings.Cut(info, "master_repl_offset:")
	digits, _, _ := strings.Cut(rest, "\r")
	offset, _ := strconv.ParseInt(digits, 10, 64)
	return offset
}

func (n *node) text(args ...string) (string, error) {
	reply, err := n.command(args...)
	if err != nil {
		return "", err
	}
	return reply.ToString()
}
