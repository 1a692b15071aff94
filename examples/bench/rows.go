package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

// allRows lists the rows of every package, in the order of the table.
func allRows(shop *shopRig) []harness.Row {
	return slices.Concat(
		cacheRows(),
		featureRows(),
		tagRows(),
		idleRows(),
		replicaRows(),
		behaviourRows(),
		mishapRows(),
		stockRows(),
		[]harness.Row{replicaWaitRow()},
		stockClusterRows(),
		sceneRows(),
		relayRows(),
		ledgerRows(),
		cartRows(),
		lockRows(),
		limiterRows(),
		hotkeyRows(),
		bloomRows(),
		growthRows(),
		shopRows(shop), // last, because MariaDB runs on until the end
	)
}

// chooseRows returns the rows whose names match a regular expression, in any case.
func chooseRows(all []harness.Row, pattern string) ([]harness.Row, error) {
	matcher, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	var chosen []harness.Row
	for _, row := range all {
		if matcher.MatchString(row.Name) {
			chosen = append(chosen, row)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-run %q matches none of the rows:\n  %s", pattern, strings.Join(rowNames(all), "\n  "))
	}
	return chosen, nil
}

func rowNames(rows []harness.Row) []string {
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Name
	}
	return names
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

func waitUntil(what string, happened func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if ok, err := happened(); ok || err != nil {
			return err
		}
	}
	return fmt.Errorf("%v passed before %s", patience, what)
}
