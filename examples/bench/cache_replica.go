package main

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/hotkey"
)

const (
	fleetSize = 4

	viralRate    = 100_000 // reads a second, over the fleet
	viralWindow  = 5 * time.Second
	viralReaders = 256

	keyCommands   harness.Metric = "commands/s on the key"
	heartbeats    harness.Metric = "heartbeats/s"
	heartbeatTime harness.Metric = "µs/s in heartbeats"

	replicaNote = "Four Loaders, each with its own clients, read one key at a fixed 100,000 a second in all, for 5 s. " +
		"The commands are those that MONITOR on the primary saw naming the key. LocalTTL is 1 s, so that copies expire " +
		"within the window; the default of 30 s costs less. Concurrent reads of one instance share a trip. " +
		"A heartbeat is one script call, and its time is from the primary's INFO commandstats."
)

func replicaRows() []harness.Row {
	row := func(label string, localSize int) harness.Row {
		return harness.Row{
			Name:      "replicas: the primary's load from one key, " + label,
			Note:      replicaNote,
			Against:   harness.Nothing,
			Metric:    keyCommands,
			Also:      []harness.Metric{harness.Rate, heartbeats, heartbeatTime},
			Limits:    map[harness.Metric]harness.Bound{keyCommands: harness.AtMost(10), harness.Rate: harness.AtLeast(0.99 * viralRate)},
			MaxRounds: 1,
			Sides: []harness.Side{
				{Name: "with ReplicaClient", Run: viralKey{localSize, true}.run},
				{Name: "without", Run: viralKey{localSize, false}.run},
			},
		}
	}
	return []harness.Row{row("local level on", defaultLocal), row("local level off", noLocal)}
}

// A viralKey is a fleet that reads one key, on a primary with one replica.
type viralKey struct {
	localSize  int
	useReplica bool
}

func (v viralKey) run(t *harness.Turn) (harness.Figures, error) {
	primary, replica, err := launchReplicated(t)
	if err != nil {
		return nil, err
	}
	src := new(source)
	var fleet [fleetSize]reader
	for i := range fleet {
		if fleet[i], err = v.join(t, primary, replica, src); err != nil {
			return nil, err
		}
	}
	admin, err := connect(t, primary)
	if err != nil {
		return nil, err
	}
	before, err := readInfo(t.Context(), admin)
	if err != nil {
		return nil, err
	}

	// The reads go on a little longer than the sample, which must connect first.
	window, key, began := t.Span(viralWindow), productKey(0), time.Now()
	var sampling errgroup.Group
	var seen []hotkey.Entry
	sampling.Go(func() (err error) {
		seen, err = hotkey.Sample(t.Context(), primary, window)
		return err
	})
	figures, _, err := t.Pace(viralRate, window+window/10, viralReaders, func(n int) error { return fleet[n%fleetSize].read(key, 0) })
	if err := errors.Join(err, sampling.Wait()); err != nil {
		return nil, err
	}
	after, err := readInfo(t.Context(), admin)
	if err != nil {
		return nil, err
	}

	perSecond := func(field string) float64 {
		return (after.number(field) - before.number(field)) / time.Since(began).Seconds()
	}
	figures[heartbeats], figures[heartbeatTime] = perSecond("cmdstat_publish.calls"), perSecond("cmdstat_evalsha.usec")
	figures[keyCommands] = 0
	for _, entry := range seen {
		if strings.HasSuffix(entry.Key, key) {
			figures[keyCommands] += float64(entry.Count) / window.Seconds()
		}
	}
	return figures, expect("loads", src.reads.Load(), 1)
}

// join returns one more instance, which has read the key.
func (v viralKey) join(t *harness.Turn, primary, replica rueidis.ClientOption, src *source) (reader, error) {
	client, err := connect(t, primary)
	if err != nil {
		return reader{}, err
	}
	cfg := cache.Config[string, product]{Load: src.load, LocalSize: v.localSize, RedisTimeout: patience}
	if v.localSize != noLocal {
		cfg.LocalTTL = time.Second
	}
	if v.useReplica {
		if cfg.ReplicaClient, err = connect(t, replica); err != nil {
			return reader{}, err
		}
	}
	loader, err := startLoader(t, client, cfg)
	if err != nil {
		return reader{}, err
	}
	r := loaderReader(loader)
	return r, r.read(productKey(0), 0)
}

// launchReplicated starts a primary and its replica. A client of the replica
// stands in for one that Sentinel would have directed there.
func launchReplicated(t *harness.Turn) (primary, replica rueidis.ClientOption, err error) {
	leader, err := launchRedis(t, "--repl-diskless-sync", "no")
	if err != nil {
		return primary, replica, err
	}
	host, port, err := net.SplitHostPort(leader.Addrs()[0])
	if err != nil {
		return primary, replica, err
	}
	follower, err := launchRedis(t, "--replicaof", host, port)
	if err != nil {
		return primary, replica, err
	}
	client, err := connect(t, follower.ClientOption())
	if err != nil {
		return primary, replica, fmt.Errorf("the replica: %w", err)
	}
	return leader.ClientOption(), follower.ClientOption(), waitUntil("the replica caught up", func() (bool, error) {
		info, err := readInfo(t.Context(), client)
		return info["master_link_status"] == "up", err
	})
}
