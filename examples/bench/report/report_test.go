package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

var setting = []string{"CPU: small"}

// versus is a row in which our figure is 100, and the peer's 100 over the ratio.
func versus(name string, metric harness.Metric, ratio float64, target harness.Bound) harness.Summary {
	return harness.Summary{Name: name, Rounds: 3, Sides: []harness.SideSummary{
		{Name: "ours", Figures: []harness.Figure{{Metric: metric, Value: 100}, {Metric: harness.Allocs, Value: 1}}},
		{
			Name: "a <peer>", Figures: []harness.Figure{{Metric: metric, Value: 100 / ratio}, {Metric: harness.Allocs, Value: 2}},
			Ratio: &harness.Ratio{Median: ratio, Least: ratio / 2, Greatest: ratio * 2}, Target: target,
		},
	}}
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{
		0: "0", 4: "4", 1.234: "1.23", 12.34: "12.3", 112.4: "112", 5912: "5912", 54_321: "54.3k", 2_500_000: "2.50M", -123: "-123",
	} {
		assert.Equal(t, want, number(value))
	}
	assert.Equal(t, "99.87% hits", figures([]harness.Figure{{Metric: "% hits", Value: 99.87}}))
}

func TestLinesJudgeTargetsAndLimits(t *testing.T) {
	row := versus("a: work", harness.Rate, 2, harness.AtLeast(2))
	row.Sides[0].Figures[1].Limit = harness.AtMost(0)
	assert.Equal(t, `| a: work | ours | 100 ops/s, 1 allocs/op |  | ≤ 0 allocs/op: **missed** |
|  | a <peer> | 50 ops/s, 2 allocs/op | 2.00× (1.00–4.00) | ≥ 2×: met |
`, Lines(row))
}

func TestRunsMergeByRow(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	save := func(names []string, row harness.Summary) string {
		results, err := Open(dir, Plan{Setting: setting, Rows: names})
		require.NoError(t, err)
		require.NoError(t, results.Save(row))
		page, err := os.ReadFile(filepath.Join(dir, tablesFile))
		require.NoError(t, err)
		return string(page)
	}
	names := []string{"a: one", "a: two", "a: gone"}
	save(names, versus("a: gone", harness.Rate, 1, harness.Bound{}))
	save(names, versus("a: two", harness.Rate, 4, harness.AtLeast(3)))
	save(names, versus("a: one", harness.Rate, 5, harness.AtLeast(3)))
	page := save(names[:2], versus("a: one", harness.Rate, 2, harness.AtLeast(3)))
	assert.Contains(t, page, "- CPU: small\n")
	assert.Contains(t, page, `|---|---|---|--:|
| one | 100 ops/s | a <peer>: 50 ops/s → 2.00× (1.00–4.00) [≥ 3×: **missed**] | 3 |
| two | 100 ops/s | a <peer>: 25 ops/s → 4.00× (2.00–8.00) [≥ 3×: met] | 3 |
`)
	assert.NotContains(t, page, "gone")

	_, err := Open(dir, Plan{Setting: []string{"CPU: large"}, Rows: names})
	require.ErrorContains(t, err, "another setting")
	require.NoError(t, os.WriteFile(filepath.Join(dir, dataFile), []byte(`{"setting":["CPU: small"],"rows":[{"name":"x"}]}`), 0o600))
	_, err = Open(dir, Plan{Setting: setting, Rows: names})
	require.ErrorContains(t, err, `"x" has no figures`)
}

func TestThePageGetsANewLeadAndKeepsItsSections(t *testing.T) {
	const sections = "\n## Method\n\nBy hand.\n\n## Losses\n"
	page := filepath.Join(t.TempDir(), pageFile)
	require.NoError(t, os.WriteFile(page, []byte(title+"old figures\n"+sections), 0o600))
	results, err := Open(filepath.Dir(page), Plan{
		Setting: setting, Rows: []string{"a: one", "a: two", "a: failed"},
		Headlines: []Headline{{"First", "a: one", "a <peer>"}, {"Last", "a: failed", "a <peer>"}},
	})
	require.NoError(t, err)
	require.NoError(t, results.Save(versus("a: one", harness.Rate, 2, harness.AtLeast(2))))
	require.NoError(t, results.Save(versus("a: two", harness.Rate, 2, harness.AtLeast(3))))

	text, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Equal(t, title+`![Our ratio to each peer](performance.svg)

| Work | shopcache | Peer | Its figure |
|---|---|---|---|
| First | 100 ops/s | a <peer> | 50 ops/s |
| Last | not measured | a <peer> |  |

[All results](performance-results.md): 2 rows, in which 1 of 2 targets are met.
`+sections, string(text))
}

func TestTablesShowLatencyBesideARate(t *testing.T) {
	row := versus("a: one", harness.Rate, 2, harness.Bound{})
	row.Sides[0].Figures = append(row.Sides[0].Figures, harness.Figure{Metric: harness.P99, Value: 7})
	assert.Contains(t, tables(setting, []harness.Summary{row}), "| one | 100 ops/s, 7 ms p99 |")
}

func TestObservationsFormAMatrix(t *testing.T) {
	row := harness.Summary{Name: "seen: stampede", Against: harness.Nothing, Sides: []harness.SideSummary{
		{Name: "ours", Figures: []harness.Figure{{Metric: "loads", Value: 1}}},
		{Name: "peer", Figures: []harness.Figure{{Metric: "loads", Value: 4}}},
	}}
	assert.Contains(t, tables(setting, []harness.Summary{row}), "| Experiment | ours | peer |\n|---|---|---|\n| stampede | 1 loads | 4 loads |\n")
}

func TestChartShowsLosses(t *testing.T) {
	for want, row := range map[string]harness.Summary{
		">2.00×<":                       versus("faster", harness.Rate, 2, harness.AtLeast(2)),
		">2.00×, target missed<":        versus("not enough", harness.Rate, 2, harness.AtLeast(3)),
		">0.50× behind<":                versus("slower", harness.Rate, 0.5, harness.Bound{}),
		">4.00×<":                       versus("less time", harness.Time, 0.25, harness.AtMost(1)),
		">0.25× behind, target missed<": versus("more time", harness.Time, 4, harness.AtMost(1.1)),
	} {
		image := chart([]harness.Summary{row})
		assert.Contains(t, image, want)
		assert.NoError(t, xml.Unmarshal([]byte(image), new(struct{})))
	}
	assert.InDelta(t, 0.5, newBar(versus("", harness.Time, 1, harness.AtMost(2)).Sides[1]).target, 0)
	assert.InDelta(t, position(2)-position(1), position(8)-position(4), 1e-9)

	own := versus("own sizes", harness.Rate, 2, harness.Bound{})
	own.Against = harness.Itself
	assert.NotContains(t, chart([]harness.Summary{own}), "own sizes")
}
