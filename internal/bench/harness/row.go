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
	P99    Metric = "ms p99" // only with [Load.Latency]
)

// Figures are what one turn measured.
type Figures map[Metric]float64

// A Row is one piece of work, done by each of its sides.
type Row struct {
	Name      string
	Metric    Metric           // the figure that the sides are compared by
	Also      []Metric         // figures printed beside it
	Limits    map[Metric]Bound // on the first side's own figures
	MaxRounds int              // for slow rows that vary little; zero means no limit
	Sides     []Side           // ours first
}

// A Side is one implementation of a row's work.
type Side struct {
	Name   string
	Run    func(*Turn) (Figures, error)
	Target Bound // on the first side's figure over this side's; optional
}

func (r Row) metrics() []Metric {
	return append([]Metric{r.Metric}, r.Also...)
}

// A Bound is a target for a figure or a ratio. The zero Bound is no target.
type Bound struct {
	sign  string
	limit float64
}

const (
	atLeast = "≥"
	atMost  = "≤"
)

// AtLeast is met by limit and anything above it.
func AtLeast(limit float64) Bound { return Bound{atLeast, limit} }

// AtMost is met by limit and anything below it.
func AtMost(limit float64) Bound { return Bound{atMost, limit} }

func (b Bound) String() string { return fmt.Sprintf("%s %g", b.sign, b.limit) }

func (b Bound) metBy(value float64) bool {
	if b.sign == atLeast {
		return value >= b.limit
	}
	return value <= b.limit
}
