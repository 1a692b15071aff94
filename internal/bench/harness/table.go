package harness

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// TableHeader opens the Markdown table that [Result.Table] continues.
const TableHeader = `| Work | Side | Median | Also | First side ÷ this (range) | Target | Result |
|---|---|--:|---|--:|---|---|
`

// Table returns one line of a Markdown table for each side.
func (r Result) Table() string {
	var table strings.Builder
	for side := range r.Row.Sides {
		fmt.Fprintf(&table, "| %s |\n", strings.Join(r.cells(side), " | "))
	}
	return table.String()
}

func (r Result) cells(side int) []string {
	var figures []string
	for _, metric := range r.Row.metrics() {
		figures = append(figures, number(median(r.series(side, metric)))+" "+string(metric))
	}

	var work, comparison string
	var targets verdict
	if side == 0 {
		work = r.Row.Name
		if rounds := len(r.Turns[0]); rounds == r.Row.MaxRounds {
			work += fmt.Sprintf(" (rounds: %d)", rounds)
		}
		for _, metric := range r.Row.metrics() {
			targets.judge(r.Row.Limits[metric], median(r.series(0, metric)), " "+string(metric))
		}
	} else {
		ratio := compare(r.series(0, r.Row.Metric), r.series(side, r.Row.Metric))
		comparison = fmt.Sprintf("%.2f× (%.2f–%.2f)", ratio.median, ratio.least, ratio.greatest)
		targets.judge(r.Row.Sides[side].Target, ratio.median, "×")
	}
	return []string{
		work, r.Row.Sides[side].Name, figures[0], strings.Join(figures[1:], ", "),
		comparison, strings.Join(targets.bounds, ", "), strings.Join(targets.outcomes, ", "),
	}
}

// A verdict lists a line's targets and whether each was met.
type verdict struct{ bounds, outcomes []string }

func (v *verdict) judge(bound Bound, value float64, unit string) {
	if bound == (Bound{}) {
		return
	}
	outcome := "**missed**"
	if bound.metBy(value) {
		outcome = "met"
	}
	v.bounds = append(v.bounds, bound.String()+unit)
	v.outcomes = append(v.outcomes, outcome)
}

// number keeps about three digits, which is more than repeats between runs.
func number(value float64) string {
	switch size := math.Abs(value); {
	case size >= 1e6:
		return number(value/1e6) + "M"
	case size >= 1e4:
		return number(value/1e3) + "k"
	case size >= 100:
		return strconv.FormatFloat(value, 'f', 0, 64)
	case size >= 10:
		return strconv.FormatFloat(value, 'f', 1, 64)
	default:
		return strconv.FormatFloat(value, 'f', 2, 64)
	}
}
