package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

const heading = "# Benchmark results\n\nThe benchmark writes this page. [Performance](" + pageFile + ") has the method.\n"

const legend = `A figure is the median of the rounds. A ratio is ours over the other side's, round by round: the median, then the
range. So above 1 is better for a rate, and below 1 for a time or a size. Targets are in brackets.
`

// tables returns a page of Markdown with a table for each topic, and a line for each row.
func tables(setting []string, rows []harness.Summary) string {
	var page strings.Builder
	fmt.Fprintf(&page, "%s\n%s\n%s", heading, list(setting), legend)
	for _, t := range byTopic(rows) {
		table := t.comparisons
		if t.isMatrix() {
			table = t.matrix
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s", t.name, table())
		var notes []string
		for _, row := range t.rows {
			if row.Note != "" && !slices.Contains(notes, row.Note) {
				notes = append(notes, row.Note)
				fmt.Fprintf(&page, "\n%s\n", row.Note)
			}
		}
	}
	return page.String()
}

func (t topic) comparisons() string {
	table := tableLine("Work", "Ours", "Beside", "Rounds") + "|---|---|---|--:|\n"
	for _, row := range t.rows {
		var sides []string
		for i, side := range row.Sides {
			text := figures(shown(side.Figures, row))
			if i > 0 || row.Against != harness.Peers {
				text = side.Name + ": " + text
			}
			if side.Ratio != nil {
				text += " → " + ratio(side.Ratio)
			}
			for _, verdict := range verdicts(side) {
				text += " [" + verdict + "]"
			}
			sides = append(sides, text)
		}
		table += tableLine(row.Name, sides[0], strings.Join(sides[1:], "<br>"), strconv.Itoa(row.Rounds))
	}
	return table
}

// shown leaves out the figures that every timed row has, unless the row is about them.
func shown(all []harness.Figure, row harness.Summary) []harness.Figure {
	var kept []harness.Figure
	for i, figure := range all {
		routine := slices.Contains([]harness.Metric{harness.Allocs, harness.Time}, figure.Metric)
		limited := slices.ContainsFunc(row.Sides[0].Figures, func(ours harness.Figure) bool {
			return ours.Metric == figure.Metric && ours.Limit != harness.Bound{}
		})
		if i == 0 || limited || !routine {
			kept = append(kept, figure)
		}
	}
	return kept
}

// isMatrix reports whether the rows are observations of the same sides, with no targets.
func (t topic) isMatrix() bool {
	return !slices.ContainsFunc(t.rows, func(row harness.Summary) bool {
		return row.Against != harness.Nothing || len(verdicts(row.Sides[0])) > 0 ||
			!slices.EqualFunc(row.Sides, t.rows[0].Sides, func(a, b harness.SideSummary) bool { return a.Name == b.Name })
	})
}

// matrix gives each side a column.
func (t topic) matrix() string {
	heads := []string{"Experiment"}
	for _, side := range t.rows[0].Sides {
		heads = append(heads, side.Name)
	}
	table := tableLine(heads...) + strings.Repeat("|---", len(heads)) + "|\n"
	for _, row := range t.rows {
		cells := []string{row.Name}
		for _, side := range row.Sides {
			cells = append(cells, figures(side.Figures))
		}
		table += tableLine(cells...)
	}
	return table
}
