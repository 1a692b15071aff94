package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const (
	clusterOrders = 300_000
	// headroom is the share of its core that the estimate lets a primary use.
	headroom = 0.5

	redisCPU        harness.Metric = "µs of Redis CPU an order"
	primariesNeeded harness.Metric = "primaries for 1M orders/s (an estimate)"

	clusterNote = "On a Cluster, one Store with the default of four shards a primary takes 300,000 orders for one SKU from " +
		"256 goroutines, journal on. A primary's share is that of the order records which it holds. CPU time is user and " +
		"system time from INFO, over all primaries. **The primaries for a million orders a second are an estimate, not a " +
		"measurement:** that CPU time, with each primary using half a core. It assumes batches as full as here, and " +
		"leaves out replicas, persistence, the relay, the network and the application's own CPU."
)

func clusterRows() []harness.Row {
	return []harness.Row{clusterRow("1 primary", 1), clusterRow("3 primaries", 3), clusterRow("6 primaries", 6)}
}

func shareOf(primary int) harness.Metric {
	return harness.Metric(fmt.Sprintf("%% on no. %d", primary+1))
}

func clusterRow(label string, primaries int) harness.Row {
	row := harness.Row{
		Name:      "cluster: one SKU's orders on " + label,
		Note:      clusterNote,
		Against:   harness.Nothing,
		Metric:    redisCPU,
		Also:      []harness.Metric{primariesNeeded},
		MaxRounds: 1,
		Sides: []harness.Side{{Name: "shopcache", Run: func(t *harness.Turn) (harness.Figures, error) {
			return sellOnCluster(t, primaries)
		}}},
	}
	for i := range primaries {
		row.Also = append(row.Also, shareOf(i))
	}
	return row
}

func sellOnCluster(t *harness.Turn, primaries int) (harness.Figures, error) {
	cluster, err := redistest.LaunchCluster(primaries)
	if err != nil {
		return nil, err
	}
	closeWithTurn(t, cluster.Close)
	client, err := connect(t, cluster.ClientOption())
	if err != nil {
		return nil, err
	}
	s := plainSale
	s.shards = 0 // the default
	shop, err := openStoreOn(t, client, s)
	if err != nil {
		return nil, err
	}

	// The first orders load the scripts, and make whatever keys each shard has once.
	first, orders := 4*s.goroutines, t.Size(clusterOrders)
	if err := t.Each(first, s.goroutines, shop.buy); err != nil {
		return nil, err
	}
	before, err := readUsage(t, client, cluster.Addrs())
	if err != nil {
		return nil, err
	}
	if err := t.Each(orders, s.goroutines, func(n int) error { return shop.buy(first + n) }); err != nil {
		return nil, err
	}
	after, err := readUsage(t, client, cluster.Addrs())
	if err != nil {
		return nil, err
	}

	figures, records := harness.Figures{}, 0.0
	for i := range primaries {
		gained := after[i].keys - before[i].keys
		records += gained
		figures[shareOf(i)] = 100 * gained / float64(orders)
		figures[redisCPU] += 1e6 * (after[i].cpuSeconds - before[i].cpuSeconds) / float64(orders)
	}
	figures[primariesNeeded] = figures[redisCPU] / headroom // a microsecond an order is one core at a million a second
	return figures, errors.Join(expect("new keys", int64(records), orders), shop.expectSold(first+orders))
}

type usage struct{ keys, cpuSeconds float64 }

func readUsage(t *harness.Turn, client rueidis.Client, addrs []string) ([]usage, error) {
	all := make([]usage, len(addrs))
	for addr, node := range client.Nodes() {
		info, err := readInfo(t.Context(), node)
		if err != nil {
			return nil, err
		}
		all[slices.Index(addrs, addr)] = usage{info.number("db0.keys"), info.number("used_cpu_sys") + info.number("used_cpu_user")}
	}
	return all, nil
}
