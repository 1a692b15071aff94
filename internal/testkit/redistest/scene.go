package redistest

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
)

// Deployment is how clients find the primary after it has changed.
type Deployment string

// The deployments.
const (
	OneAddress    Deployment = "address" // that moves, as a managed service's does
	UnderSentinel Deployment = "sentinel"
	InCluster     Deployment = "cluster" // of two primaries, which a fault strikes alike
)

// Fault is a way for a primary to be replaced, or to forget.
type Fault string

// These lose what is written after Mark. With LaggingReplica, those writes wait in vain.
const (
	CutOffReplica  Fault = "cut-off replica"
	LaggingReplica Fault = "lagging replica"
	OldSnapshot    Fault = "old snapshot"
)

// These lose everything.
const (
	Flush        Fault = "flush"
	EmptyRestart Fault = "empty restart"
)

// These lose nothing that has reached the replica or the disk.
const (
	CleanFailover   Fault = "clean failover"   // the primary dies
	PlannedFailover Fault = "planned failover" // it is demoted, and keeps its connections if it can
	FrozenPrimary   Fault = "frozen primary"   // it stops, and its connections stay open
	CleanRestart    Fault = "clean restart"
)

func (f Fault) promotes() bool {
	return strings.Contains(string(f), "replica") || strings.Contains(string(f), "failover") || f == FrozenPrimary
}

// Scene is a deployment of real servers that is about to suffer one fault. A test
// writes, calls Mark, writes more, and calls Strike.
type Scene struct {
	// Server has the present primaries.
	Server *Server

	deployment Deployment
	fault      Fault
	address    *faultproxy.Proxy // for OneAddress
	sentinels  Replicated        // for UnderSentinel
}

// StartScene starts the servers, which last until the end of the test. args go to each.
func StartScene(tb testing.TB, deployment Deployment, fault Fault, args ...string) *Scene {
	tb.Helper()
	needBinary(tb, Single)
	if deployment == UnderSentinel && secrets != nil {
		tb.Skip("the test Sentinels have no password or TLS")
	}
	s := &Scene{deployment: deployment, fault: fault}
	var err error
	if deployment == InCluster {
		s.Server, err = LaunchCluster(2, append([]string{"--repl-ping-replica-period", "1"}, args...)...)
	} else {
		s.Server, err = Launch(Single, args...)
	}
	require.NoError(tb, err)
	tb.Cleanup(s.Server.Close)
	if fault.promotes() || deployment == UnderSentinel {
		s.Server.AddReplicas(tb)
		// A new replica is called online up to a second before it gets anything.
		s.onEach(tb, func(primary *node) error { return cmp.Or(primary.run("FLUSHALL"), primary.awaitReplicas()) })
	}

	switch deployment {
	case OneAddress:
		s.address, err = faultproxy.Start(s.Server.Addrs()[0])
		require.NoError(tb, err)
		tb.Cleanup(s.address.Close)
	case InCluster:
		s.onEach(tb, s.listReplicas)
	case UnderSentinel:
		tb.Cleanup(s.sentinels.Close)
		require.NoError(tb, s.sentinels.watch(s.Server.primaries[0]))
	}
	return s
}

// listReplicas waits until the primary and its replica tell clients of every replica. A node
// leaves out one that has replicated nothing, or of which it has no such news. Replicas hear
// of each other only through the primaries, so two that outlive those as strangers stay
// strangers, and each sends clients to the other's dead primary for good.
func (s *Scene) listReplicas(primary *node) error {
	var replicas []*node
	for _, other := range s.Server.primaries {
		replicas = append(replicas, other.replicas...)
	}
	for _, n := range append([]*node{primary}, primary.replicas...) {
		err := poll("list the replicas", func() (bool, error) {
			reply, err := n.command("CLUSTER", "SLOTS")
			unlisted := func(replica *node) bool { return !strings.Contains(reply.String(), ":"+replica.port+",") }
			return !slices.ContainsFunc(replicas, unlisted), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Client returns a new client with rueidis's default options, as one instance would have.
func (s *Scene) Client(tb testing.TB) rueidis.Client {
	tb.Helper()
	return s.ClientAs(tb, "")
}

// ClientAs is Client for an ACL user that takes any password.
func (s *Scene) ClientAs(tb testing.TB, user string) rueidis.Client {
	tb.Helper()
	option := s.Server.ClientOption()
	if user != "" {
		option.Username, option.Password = user, "any"
	}
	switch s.deployment {
	case OneAddress:
		option.InitAddress = []string{s.address.Addr()}
	case UnderSentinel:
		option.InitAddress, option.Sentinel.MasterSet = nil, SentinelGroup
		for _, sentinel := range s.sentinels.Sentinels {
			option.InitAddress = append(option.InitAddress, sentinel.Addr())
		}
	}
	return connect(tb, option)
}

// Mark makes sure that all writes so far will survive the fault, unless it loses everything.
func (s *Scene) Mark(tb testing.TB) {
	tb.Helper()
	s.onEach(tb, func(primary *node) error {
		if err := primary.awaitReplicas(); err != nil {
			return err
		}
		switch s.fault {
		case CutOffReplica:
			return cmp.Or(
				primary.replicas[0].run("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong"),
				primary.run("CLIENT", "KILL", "TYPE", "replica"))
		case LaggingReplica:
			return pause(primary.replicas[0].process)
		case OldSnapshot:
			return cmp.Or(primary.run("SAVE"), os.Rename(filepath.Join(primary.dir, "dump.rdb"), filepath.Join(primary.dir, "old.rdb")))
		}
		return nil
	})
	if s.fault == CutOffReplica && s.deployment == UnderSentinel {
		time.Sleep(3500 * time.Millisecond) // until then, writes take the replica for promoted, and fail
	}
}

// Strike brings the fault about, and returns once the primaries serve commands again.
func (s *Scene) Strike(tb testing.TB) {
	tb.Helper()
	switch {
	case s.fault == Flush:
		s.onEach(tb, func(primary *node) error { return primary.run("FLUSHALL") })
	case !s.fault.promotes():
		s.onEach(tb, s.restart)
	default:
		for i, old := range s.Server.primaries {
			tb.Cleanup(old.remove)
			require.NoError(tb, s.failOver(i))
		}
	}
}

func (s *Scene) onEach(tb testing.TB, do func(primary *node) error) {
	tb.Helper()
	var all errgroup.Group
	for _, primary := range s.Server.primaries {
		all.Go(func() error { return do(primary) })
	}
	require.NoError(tb, all.Wait())
}

func (s *Scene) restart(primary *node) (err error) {
	dump := filepath.Join(primary.dir, "dump.rdb")
	switch s.fault {
	case CleanRestart:
		err = primary.run("SAVE")
	case OldSnapshot:
		err = os.Rename(filepath.Join(primary.dir, "old.rdb"), dump)
	default:
		err = os.RemoveAll(dump)
	}
	if err = cmp.Or(err, primary.restart()); err != nil || s.deployment != InCluster {
		return err
	}
	return awaitCluster(primary)
}

func (s *Scene) failOver(i int) error {
	old := s.Server.primaries[i]
	heir := old.replicas[0]
	switch s.fault {
	case LaggingReplica:
		old.kill()
		if err := resume(heir.process); err != nil {
			return err
		}
	case CutOffReplica:
		old.kill()
	case CleanFailover:
		if err := old.awaitReplicas(); err != nil {
			return err
		}
		old.kill()
	case FrozenPrimary:
		if err := cmp.Or(old.awaitReplicas(), pause(old.process)); err != nil {
			return err
		}
	}
	old.replicas, s.Server.primaries[i] = nil, heir

	switch {
	case s.deployment == UnderSentinel:
		return s.askSentinels(heir)
	case s.deployment == OneAddress && s.fault == PlannedFailover:
		defer s.address.Retarget(heir.addr())
		return cmp.Or(old.run("FAILOVER"), heir.awaitRole("master"))
	case s.deployment == OneAddress:
		defer s.address.Retarget(heir.addr())
	case s.fault == PlannedFailover:
		return cmp.Or(heir.takeOver(), old.awaitRole("slave"))
	}
	return s.Server.promote(heir)
}

// askSentinels has one Sentinel promote the replica, and waits until all have the news.
func (s *Scene) askSentinels(heir *node) error {
	err := poll("begin a failover", func() (bool, error) {
		_, err := s.sentinels.Sentinels[0].Do("SENTINEL", "FAILOVER", SentinelGroup)
		return err == nil, nil // it refuses until it has heard from the replica lately
	})
	for _, sentinel := range s.sentinels.Sentinels {
		err = cmp.Or(err, poll("finish a failover", func() (bool, error) {
			info, err := sentinel.Text("INFO", "sentinel")
			return strings.Contains(info, "address="+heir.addr()), err
		}))
	}
	return err
}

// takeOver asks for a Cluster's planned failover until it has happened, since Redis gives an attempt up after five seconds.
func (n *node) takeOver() error {
	var asked time.Time
	return poll("take over", func() (bool, error) {
		if time.Since(asked) > 5*time.Second && n.run("CLUSTER", "FAILOVER") == nil {
			asked = time.Now()
		}
		return n.hasRole("master"), nil
	})
}

func (n *node) run(args ...string) error {
	_, err := n.command(args...)
	return err
}

func (n *node) awaitRole(role string) error {
	return poll("become a "+role, func() (bool, error) { return n.hasRole(role), nil })
}

func (n *node) hasRole(role string) bool {
	info, _ := n.text("INFO", "replication") // a change of roles may drop the connection
	return strings.Contains(info, "role:"+role)
}
