package harness

import (
	"slices"
	"time"
)

func perOperation(ops int, elapsed time.Duration, allocs uint64) Figures {
	return Figures{
		Rate:   float64(ops) / elapsed.Seconds(),
		Time:   float64(elapsed) / float64(ops),
		Allocs: float64(allocs) / float64(ops),
	}
}

// percentile returns the least of the sorted values that p percent do not exceed.
func percentile(sorted []time.Duration, p int) time.Duration {
	rank := (len(sorted)*p + 99) / 100
	return sorted[rank-1]
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A Ratio sums up one side's figures over another's.
type Ratio struct {
	Median   float64 `json:"median"`
	Least    float64 `json:"least"`
	Greatest float64 `json:"greatest"`
}

// compare divides round by round. The turns of a round are close in time, so a
// slow spell of the machine tends to cancel out.
func compare(ours, theirs []float64) Ratio {
	ratios := make([]float64, len(ours))
	for round := range ratios {
		ratios[round] = ours[round] / theirs[round]
	}
	return Ratio{median(ratios), slices.Min(ratios), slices.Max(ratios)}
}

// series returns one side's figure in each round.
func (r Result) series(side int, metric Metric) []float64 {
	values := make([]float64, len(r.Turns[side]))
	for round, figures := range r.Turns[side] {
		values[round] = figures[metric]
	}
	return values
}
