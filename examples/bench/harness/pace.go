package harness

import (
	"slices"
	"sync/atomic"
	"time"
)

// Pace calls op at a fixed rate a second, whether or not earlier calls have
// returned, on at most so many goroutines. It yields the [Rate] that was reached,
// and [P50] and [P99] counted from when each call was due. So a stall is charged to
// every call that it delays, and so is the lateness of this process's own timers.
func (t *Turn) Pace(rate float64, length time.Duration, goroutines int, op func(n int) error) (figures Figures, calls int, err error) {
	latencies := make([]time.Duration, max(1, int(rate*length.Seconds())))
	var next atomic.Int64
	began := time.Now()
	// Whichever goroutine is free takes the next call, so a slow one holds up no other.
	err = t.Each(goroutines, goroutines, func(int) error {
		for n := int(next.Add(1) - 1); n < len(latencies) && t.ctx.Err() == nil; n = int(next.Add(1) - 1) {
			due := began.Add(time.Duration(float64(n+1) / rate * float64(time.Second)))
			time.Sleep(time.Until(due))
			if err := op(n); err != nil {
				next.Store(int64(len(latencies)))
				return err
			}
			latencies[n] = time.Since(due)
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	elapsed := time.Since(began)
	slices.Sort(latencies)
	return Figures{
		Rate: float64(len(latencies)) / elapsed.Seconds(),
		P50:  milliseconds(percentile(latencies, 50)),
		P99:  milliseconds(percentile(latencies, 99)),
	}, len(latencies), nil
}
