package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/bench/harness"
)

// allRows lists the rows of every package, in the order of the table.
func allRows() []harness.Row {
	return slices.Concat(
		cacheRows(),
		stockRows(),
		relayRows(),
		cartRows(),
		lockRows(),
		hotkeyRows(),
		bloomRows(),
	)
}

// chooseRows returns the rows whose names match a regular expression, in any case.
func chooseRows(pattern string) ([]harness.Row, error) {
	matcher, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	var chosen []harness.Row
	var names []string
	for _, row := range allRows() {
		names = append(names, row.Name)
		if matcher.MatchString(row.Name) {
			chosen = append(chosen, row)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-run %q matches none of the rows:\n  %s", pattern, strings.Join(names, "\n  "))
	}
	return chosen, nil
}

// throughputRow compares sides that drive a load with Latency set.
func throughputRow(name string, sides []harness.Side) harness.Row {
	return harness.Row{Name: name, Metric: harness.Rate, Also: []harness.Metric{harness.P99, harness.Allocs}, Sides: sides}
}

// expect reports a count which shows that a turn did not measure what its row says.
func expect(what string, got int64, want int) error {
	if got != int64(want) {
		return fmt.Errorf("counted %d %s, expected %d", got, what, want)
	}
	return nil
}
