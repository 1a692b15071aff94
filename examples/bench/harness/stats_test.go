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
	assert.Equal(t, Ratio{Median: 2, Least: 0.5, Greatest: 3}, compare([]float64{20, 60, 10}, []float64{10, 20, 20}))
}

func TestBounds(t *testing.T) {
	assert.True(t, AtLeast(1.25).MetBy(1.25))
	assert.False(t, AtLeast(1.25).MetBy(1.249))
	assert.True(t, AtMost(1.1).MetBy(1.1))
	assert.False(t, AtMost(1.1).MetBy(1.101))
}

func TestSummary(t *testing.T) {
	result := Result{
		Row: Row{
			Name: "work", Metric: Rate, Also: []Metric{Allocs},
			Limits: map[Metric]Bound{Allocs: AtMost(0)},
			Sides:  []Side{{Name: "ours"}, {Name: "slow", Target: AtLeast(2)}},
		},
		Turns: [][]Figures{
			{{Rate: 100, Allocs: 1}, {Rate: 300, Allocs: 1}},
			{{Rate: 50, Allocs: 2}, {Rate: 100, Allocs: 4}},
		},
	}
	assert.Equal(t, []SideSummary{
		{Name: "ours", Figures: []Figure{{Rate, 200, Bound{}}, {Allocs, 1, AtMost(0)}}},
		{Name: "slow", Figures: []Figure{{Rate, 75, Bound{}}, {Allocs, 3, Bound{}}}, Ratio: &Ratio{2.5, 2, 3}, Target: AtLeast(2)},
	}, result.Summary().Sides)

	result.Row.Against = Nothing
	assert.Nil(t, result.Summary().Sides[1].Ratio)
}
