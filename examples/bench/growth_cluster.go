package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	clusterOrders = 300_000
	// headroom is the share of its core that the estimate lets a primary use.
	headroom = 0.5

	primariesNeeded harness.Metric = "primaries for 1M orders/s (an estimate)"

	clusterNote = "On a Cluster, one Store with the default of one shard a primary takes 300,000 orders for one SKU from " +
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
	s := plainSale
	s.shards = 0 // the default
	row := harness.Row{
		Name:      "cluster: one SKU's orders on " + label,
		Note:      clusterNote,
		Against:   harness.Nothing,
		Metric:    redisCPU,
		Also:      []harness.Metric{primariesNeeded},
		MaxRounds: 1,
		Sides: []harness.Side{{Name: "shopcache", Run: func(t *harness.Turn) (harness.Figures, error) {
			return sellOnCluster(t, primaries, s)
		}}},
	}
	for i := range primaries {
		row.Also = append(row.Also, shareOf(i))
	}
	return row
}

func sellOnCluster(t *harness.Turn, primaries int, s sale) (harness.Figures, error) {
	client, addrs, err := launchCluster(t, primaries)
	if err != nil {
		return nil, err
	}
	shop, err := openStoreOn(t, client, s)
	if err != nil {
		return nil, err
	}
	before, after, orders, err := sellMeasured(t, s, shop, client, addrs)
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
	return figures, expect("new keys", int64(records), orders)
}

// sellMeasured sells, and returns the servers' usage before and after the orders that it counts.
func sellMeasured(t *harness.Turn, s sale, shop seller, client rueidis.Client, addrs []string) (before, after []usage, orders int, err error) {
	// The first orders load the scripts, and make whatever keys each shard has once.
	first, orders := 4*s.goroutines, t.Size(clusterOrders)
	if err := t.Each(first, s.goroutines, shop.buy); err != nil {
		return nil, nil, 0, err
	}
	before, err = readUsage(t, client, addrs)
	if err != nil {
		return nil, nil, 0, err
	}
	if err := t.Each(orders, s.goroutines, func(n int) error { return shop.buy(first + n) }); err != nil {
		return nil, nil, 0, err
	}
	after, err = readUsage(t, client, addrs)
	return before, after, orders, errors.Join(err, shop.expectSold(first+orders))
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
