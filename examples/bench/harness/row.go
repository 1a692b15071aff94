// Package harness runs several implementations of one piece of work in turns,
// and reports how they compare.
//
// A [Row] is the work and a [Side] is one implementation. In each round every
// side gets a [Turn], which starts with an empty Redis and a collected heap.
// The side builds its clients, warms up, measures and closes within the turn,
// so that no side runs beside another's goroutines or memory.
package harness

import "fmt"

// A Metric is a kind of figure, named by the unit printed after the number.
// A row may define its own.
type Metric string

// The metrics that [Turn.Measure] and [Turn.Drive] yield.
const (
	Rate   Metric = "ops/s"
	Time   Metric = "ns/op" // wall time over the operations of all goroutines
	Allocs Metric = "allocs/op"
	P99    Metric = "ms p99" // only with [Load.Latency] and [Turn.Pace]
	P50    Metric = "ms p50" // only with [Turn.Pace]
)

// Figures are what one turn measured.
type Figures map[Metric]float64

// A Row is one piece of work, done by each of its sides.
type Row struct {
	Name      string           // "topic: work"
	Note      string           // what a reader must know to judge the figures; optional
	Against   Comparison       // what the sides after the first are
	Metric    Metric           // the figure that the sides are compared by
	Also      []Metric         // figures printed beside it
	Limits    map[Metric]Bound // on the first side's own figures
	MaxRounds int              // for slow rows that vary little; zero means no limit
	Sides     []Side           // ours first
}

// A Comparison says what a row's first side is compared with.
type Comparison string

// The kinds of comparison.
const (
	Peers   Comparison = ""        // other ways to do the work; these rows are charted
	Itself  Comparison = "itself"  // the library at another size or setting
	Nothing Comparison = "nothing" // figures stand side by side with no ratio, since they can be zero
)

// A Side is one implementation of a row's work.
type Side struct {
	Name   string
	Run    func(*Turn) (Figures, error)
	Target Bound // on the first side's figure over this side's; optional
}

func (r Row) metrics() []Metric {
	return append([]Metric{r.Metric}, r.Also...)
}

// dividesBy reports whether the side's figure is the divisor of a ratio.
func (r Row) dividesBy(side int) bool { return side > 0 && r.Against != Nothing }

// A Bound is a target for a figure or a ratio. The zero Bound is no target.
type Bound struct {
	Sign  string  `json:"sign"`
	Limit float64 `json:"limit"`
}

const (
	atLeast = "≥"
	atMost  = "≤"
)

// AtLeast is met by limit and anything above it.
func AtLeast(limit float64) Bound { return Bound{atLeast, limit} }

// AtMost is met by limit and anything below it.
func AtMost(limit float64) Bound { return Bound{atMost, limit} }

func (b Bound) String() string { return fmt.Sprintf("%s %g", b.Sign, b.Limit) }

// MetBy reports whether the value is within the bound.
func (b Bound) MetBy(value float64) bool {
	if b.Sign == atLeast {
		return value >= b.Limit
	}
	return value <= b.Limit
}
