package harness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPerOperation(t *testing.T) {
	assert.Equal(t, Figures{Rate: 2000, Time: 500_000, Allocs: 1.5}, perOperation(4000, 2*time.Second, 6000))
}

func TestMedian(t *testing.T) {
	values := []float64{9, 1, 4}
	assert.InDelta(t, 4, median(values), 0)
	assert.Equal(t, []float64{9, 1, 4}, values, "rounds must keep their order")
	assert.InDelta(t, 3, median([]float64{9, 1, 4, 2}), 0)
	assert.InDelta(t, 7, median([]float64{7}), 0)
}

func TestPercentile(t *testing.T) {
	for count, want := range map[int]time.Duration{1: 1, 10: 10, 100: 99, 101: 100, 1000: 990} {
		sorted := make([]time.Duration, count)
		for i := range sorted {
			sorted[i] = time.Duration(i + 1)
		}
		assert.Equal(t, want, percentile(sorted, 99), "of %d", count)
	}
}

func TestCompareDividesRoundByRound(t *testing.T) {
	// The ratio of the medians would be 1.
	assert.Equal(t, ratio{median: 2, least: 0.5, greatest: 3}, compare([]float64{20, 60, 10}, []float64{10, 20, 20}))
}

func TestBounds(t *testing.T) {
	assert.True(t, AtLeast(1.25).metBy(1.25))
	assert.False(t, AtLeast(1.25).metBy(1.249))
	assert.True(t, AtMost(1.1).metBy(1.1))
	assert.False(t, AtMost(1.1).metBy(1.101))
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0.00", 1.234: "1.23", 12.34: "12.3", 112.4: "112", 5912: "5912", 54_321: "54.3k", 2_500_000: "2.50M", -123: "-123",
	} {
		assert.Equal(t, want, number(value))
	}
}

func TestTable(t *testing.T) {
	result := Result{
		Row: Row{
			Name: "work", Metric: Rate, Also: []Metric{Allocs}, MaxRounds: 2,
			Limits: map[Metric]Bound{Allocs: AtMost(0)},
			Sides:  []Side{{Name: "ours"}, {Name: "slow", Target: AtLeast(2)}, {Name: "fast", Target: AtLeast(1)}, {Name: "scale"}},
		},
		Turns: [][]Figures{
			{{Rate: 100, Allocs: 1}, {Rate: 300, Allocs: 1}},
			{{Rate: 50, Allocs: 2}, {Rate: 100, Allocs: 4}},
			{{Rate: 200}, {Rate: 600}},
			{{Rate: 100}, {Rate: 300}},
		},
	}
	assert.Equal(t, `| work (rounds: 2) | ours | 200 ops/s | 1.00 allocs/op |  | ≤ 0 allocs/op | **missed** |
|  | slow | 75.0 ops/s | 3.00 allocs/op | 2.50× (2.00–3.00) | ≥ 2× | met |
|  | fast | 400 ops/s | 0.00 allocs/op | 0.50× (0.50–0.50) | ≥ 1× | **missed** |
|  | scale | 200 ops/s | 0.00 allocs/op | 1.00× (1.00–1.00) |  |  |
`, result.Table())
}
