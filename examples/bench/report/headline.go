package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

// A Headline is a line of the short table: a row's first side beside one other.
type Headline struct {
	Label string
	Row   string
	Peer  string
}

// headlined returns the rows that have a headline, under its label. One that was not measured is left out.
func headlined(headlines []Headline, rows map[string]harness.Summary) (chosen []harness.Summary) {
	for _, h := range headlines {
		if row, ok := rows[h.Row]; ok {
			row.Name = h.Label
			chosen = append(chosen, row)
		}
	}
	return chosen
}

// lead returns the Markdown that opens the page: the chart, the short table and the count of targets.
func lead(headlines []Headline, rows map[string]harness.Summary) string {
	table := tableLine("Work", "shopcache", "Peer", "Its figure") + "|---|---|---|---|\n"
	for _, h := range headlines {
		sides := rows[h.Row].Sides
		peer := slices.IndexFunc(sides, func(side harness.SideSummary) bool { return side.Name == h.Peer })
		if peer < 0 {
			table += tableLine(h.Label, "not measured", h.Peer, "")
			continue
		}
		table += tableLine(h.Label, figures(sides[0].Figures[:1]), h.Peer, figures(sides[peer].Figures[:1]))
	}

	var all []string
	for _, row := range rows {
		for _, side := range row.Sides {
			all = append(all, verdicts(side)...)
		}
	}
	return fmt.Sprintf("![Our ratio to each peer](%s)\n\n%s\n[All results](%s): %d rows, in which %d of %d targets are met.\n",
		chartFile, table, tablesFile, len(rows), len(all)-strings.Count(strings.Join(all, ""), missed), len(all))
}
