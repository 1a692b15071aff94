package main

import (
	"errors"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

const (
	redisCPU harness.Metric = "µs of Redis CPU an order"
	ownCPU   harness.Metric = "µs of our CPU an order"
)

// orderRow compares the rates of sides that use driveOrders.
func orderRow(name string, sides ...harness.Side) harness.Row {
	row := throughputRow("stock: "+name, sides)
	row.Also = append(row.Also, redisCPU, ownCPU)
	return row
}

// driveOrders is Drive with the CPU time of each call, warm-up included. That says more
// than the rate on a machine which has other work.
func driveOrders(t *harness.Turn, redis rueidis.Client, goroutines int, op func(n int) error) (harness.Figures, int, error) {
	redisBefore, errBefore := redisSeconds(t, redis)
	ownBefore := processTime()
	figures, calls, err := t.Drive(harness.Load{Goroutines: goroutines, Latency: true, Op: op})
	own := processTime() - ownBefore
	redisAfter, errAfter := redisSeconds(t, redis)
	if err := errors.Join(err, errBefore, errAfter); err != nil {
		return nil, 0, err
	}
	figures[redisCPU] = 1e6 * (redisAfter - redisBefore) / float64(calls)
	figures[ownCPU] = 1e6 * own.Seconds() / float64(calls)
	return figures, calls, nil
}

// redisSeconds returns the CPU time that a client's servers have used.
func redisSeconds(t *harness.Turn, client rueidis.Client) (seconds float64, err error) {
	for _, node := range client.Nodes() {
		info, err := readInfo(t.Context(), node)
		if err != nil {
			return 0, err
		}
		seconds += info.number("used_cpu_sys") + info.number("used_cpu_user")
	}
	return seconds, nil
}
