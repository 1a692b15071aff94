package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/examples/bench/report"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func quickOptions(t *testing.T) options {
	redistest.Start(t, redistest.Single) // skips the test where there is no redis-server
	return options{rounds: 1, turnTime: 10 * time.Millisecond, shrink: 100, progress: io.Discard}
}

// measureInto runs some rows, and returns by name all that the folder then holds.
func measureInto(t *testing.T, dir, pattern string) map[string]harness.Summary {
	opts := quickOptions(t)
	opts.pattern, opts.outDir = pattern, dir
	var out strings.Builder
	require.NoError(t, run(t.Context(), opts, &out))
	assert.Regexp(t, `Redis \d+\.\d+|Valkey \d+\.\d+`, out.String())

	data, err := os.ReadFile(filepath.Join(dir, "performance.json"))
	require.NoError(t, err)
	var stored struct{ Rows []harness.Summary }
	require.NoError(t, json.Unmarshal(data, &stored))
	rows := map[string]harness.Summary{}
	for _, row := range stored.Rows {
		rows[row.Name] = row
	}
	chosen, err := chooseRows(allRows(nil), pattern)
	require.NoError(t, err)
	for _, row := range chosen {
		assert.Contains(t, out.String(), row.Name)
		assert.Len(t, rows[row.Name].Sides, len(row.Sides), row.Name)
	}
	return rows
}

// mainFigures returns each side's figure for the row's Metric.
func mainFigures(row harness.Summary) []float64 {
	var values []float64
	for _, side := range row.Sides {
		values = append(values, side.Figures[0].Value)
	}
	return values
}

// The groups run side by side, since some spend their time waiting for servers.
var rowGroups = map[string]func(*testing.T, map[string]harness.Summary){
	"^(cache|stock|cart|lock|gate|hotkey|bloom|growth):": checkCompression,
	"^(behaviour|replicas):":                             checkBehaviour,
	"^behaviour of (locks|stock):":                       checkLosses,
	"^cluster:":                                          checkShares,
	"^ledger:":                                           checkBooking,
	"^shop:":                                             checkShop,
}

func TestEveryRowYieldsFigures(t *testing.T) {
	var covered []string
	for pattern, check := range rowGroups {
		rows, err := chooseRows(allRows(nil), pattern)
		require.NoError(t, err)
		covered = append(covered, rowNames(rows)...)
		t.Run(strings.Trim(pattern, "^():"), func(t *testing.T) {
			t.Parallel()
			if _, err := proctest.Lookup("mariadbd"); err != nil && pattern == "^shop:" && os.Getenv("CI") != "true" {
				t.Skip(err)
			}
			if pattern == "^ledger:" {
				server, err := dbserver.PostgreSQL(t.Context())
				proctest.Require(t, err)
				server.Close()
			}
			results := measureInto(t, t.TempDir(), pattern)
			require.Len(t, results, len(rows), "two rows share a name")
			check(t, results)
		})
	}
	assert.ElementsMatch(t, rowNames(allRows(nil)), covered)
}

func checkCompression(t *testing.T, rows map[string]harness.Summary) {
	sizes := mainFigures(rows["cache: 100 KB page, size"])
	assert.InEpsilon(t, pageBytes, sizes[1], 0.02)
	assert.Less(t, sizes[0], sizes[1])
	assert.Greater(t, sizes[0], sizes[1]/10, "no real page shrinks so far")
}

// checkBehaviour holds the experiments to outcomes that do not depend on timing, which
// shows that they can find a fault. The second side is go-redis/cache.
func checkBehaviour(t *testing.T, rows map[string]harness.Summary) {
	outcome := func(name string) []float64 { return mainFigures(rows["behaviour: "+name]) }
	assert.Equal(t, []float64{0, 4}, outcome("a load of the old row ends after the invalidation")[:2])
	assert.InDelta(t, 3, outcome("an invalidation of a value that four instances have read")[1], 0)
	assert.InDelta(t, 1, outcome("a stampede of 200 callers over four instances")[0], 0)
	assert.Zero(t, outcome("the first caller cancels while others wait for its load")[0])
	assert.InDelta(t, waiters, outcome("Redis is down, new keys")[3], 0, "rueidisaside")
	for _, kind := range mishaps {
		assert.Zero(t, outcome("an invalidation, then " + kind.name)[0], kind.name)
	}
	assert.Positive(t, outcome("an invalidation, then " + mishaps[1].name)[3], "rueidisaside")
}

func checkLosses(t *testing.T, rows map[string]harness.Summary) {
	for _, kind := range mishaps {
		assert.LessOrEqual(t, mainFigures(rows["behaviour of locks: "+kind.name])[0], 1.0, kind.name)
		sale := rows["behaviour of stock: "+kind.name].Sides[0].Figures
		assert.Zero(t, sale[0].Value+sale[1].Value, kind.name)
	}
	for _, kind := range mishaps[:2] {
		assert.Positive(t, mainFigures(rows["behaviour of stock: "+kind.name])[1], "the textbook script after %s", kind.name)
	}
}

func checkShares(t *testing.T, rows map[string]harness.Summary) {
	for name, row := range rows {
		shares := row.Sides[0].Figures[2:]
		for _, share := range shares {
			assert.InEpsilon(t, 100/float64(len(shares)), share.Value, 0.25, name)
		}
	}
}

func checkBooking(t *testing.T, rows map[string]harness.Summary) {
	for name, row := range rows {
		assert.Positive(t, slices.Min(mainFigures(row)), name)
	}
}

func checkShop(t *testing.T, rows map[string]harness.Summary) {
	queries := mainFigures(rows["shop: queries in browsing, prices changed through Transact"])
	assert.InDelta(t, 1010, queries[1], 0.01, "one for a view, and two for a change")
	assert.Less(t, queries[0], queries[1]/2)
}

func TestARowMeasuredAloneJoinsTheOthers(t *testing.T) {
	dir := t.TempDir()
	first := measureInto(t, dir, "Record, one key")
	both := measureInto(t, dir, "page, size")
	assert.Len(t, both, 2)
	assert.Subset(t, both, first)
}

func TestAFailedRowDoesNotStopTheRest(t *testing.T) {
	row := func(name string, err error) harness.Row {
		return harness.Row{Name: name, Metric: harness.Rate, Sides: []harness.Side{{Run: func(*harness.Turn) (harness.Figures, error) {
			return harness.Figures{harness.Rate: 1}, err
		}}}}
	}
	cfg := harness.Config{Admin: redistest.Start(t, redistest.Single).Client(t), Rounds: 1}
	dir := t.TempDir()
	results, err := report.Open(dir, report.Plan{Rows: []string{"a: bad", "a: good"}})
	require.NoError(t, err)
	out := sink{io.Discard, results}
	require.NoError(t, runRows(t.Context(), cfg, []harness.Row{row("a: bad", nil)}, options{progress: io.Discard}, out))

	err = runRows(t.Context(), cfg, []harness.Row{row("a: bad", io.EOF), row("a: good", nil)}, options{progress: io.Discard}, out)
	require.ErrorIs(t, err, io.EOF)
	data, err := os.ReadFile(filepath.Join(dir, "performance.json"))
	require.NoError(t, err)
	assert.Contains(t, string(data), "a: good")
	assert.NotContains(t, string(data), "a: bad", "its earlier figures")
}

func TestARunThatIsOutOfTimeGivesEachRowOneRound(t *testing.T) {
	turns := 0
	row := harness.Row{Metric: harness.Rate, Sides: []harness.Side{{Run: func(*harness.Turn) (harness.Figures, error) {
		turns++
		return harness.Figures{harness.Rate: 1}, nil
	}}}}
	cfg := harness.Config{Admin: redistest.Start(t, redistest.Single).Client(t), Rounds: 3}
	for within, want := range map[time.Duration]int{0: 6, time.Hour: 6, time.Nanosecond: 2} {
		turns = 0
		require.NoError(t, runRows(t.Context(), cfg, []harness.Row{row, row}, options{within: within, progress: io.Discard}, sink{table: io.Discard}))
		assert.Equal(t, want, turns, within)
	}
}

func TestHeadlinesNameRowsAndTheirSides(t *testing.T) {
	for _, headline := range headlines {
		rows, err := chooseRows(allRows(nil), "^"+regexp.QuoteMeta(headline.Row)+"$")
		require.NoError(t, err)
		assert.True(t, slices.ContainsFunc(rows[0].Sides, func(side harness.Side) bool { return side.Name == headline.Peer }), headline)
	}
}

func TestCPUProfileIsWritten(t *testing.T) {
	opts := quickOptions(t)
	opts.pattern, opts.rounds = "LOCAL HIT, 1 ", 2
	opts.cpuProfile = filepath.Join(t.TempDir(), "cpu.out")
	require.NoError(t, run(t.Context(), opts, io.Discard))

	data, err := os.ReadFile(opts.cpuProfile)
	require.NoError(t, err)
	parsed, err := profile.ParseData(data)
	require.NoError(t, err)
	assert.Equal(t, "cpu", parsed.PeriodType.Type)
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, opts := range map[string]options{
		"-rounds is 0":        {turnTime: time.Second},
		"-time is 0s":         {rounds: 1},
		"-time is 1h":         {rounds: 1, turnTime: time.Hour},
		"-timeout is -1s":     {rounds: 1, turnTime: time.Second, timeout: -time.Second},
		"-run: error parsing": {rounds: 1, turnTime: time.Second, pattern: "("},
		"none of the rows":    {rounds: 1, turnTime: time.Second, pattern: "no such row"},
		"-cpuprofile: ":       {rounds: 1, turnTime: time.Second, cpuProfile: t.TempDir()},
	} {
		assert.ErrorContains(t, run(t.Context(), opts, io.Discard), want)
	}
}

func TestProductIsAboutOneKilobyte(t *testing.T) {
	for _, p := range catalog()[:100] {
		data, err := json.Marshal(p)
		require.NoError(t, err)
		assert.InEpsilon(t, 1024, len(data), 0.1)
	}
}

func TestCheckRefusesWrongResults(t *testing.T) {
	p, err := new(source).load(t.Context(), productKey(7))
	require.NoError(t, p.check(7, err))
	require.ErrorIs(t, p.check(7, io.EOF), io.EOF)
	require.ErrorContains(t, p.check(8, nil), "got product 7")
	require.ErrorContains(t, new(product).check(0, nil), "0 variants")
}

func TestScatterReachesEveryKeyEvenly(t *testing.T) {
	const passes = 20
	reads := make([]int, catalogSize)
	for n := range passes * catalogSize {
		reads[scatter(n, catalogSize)]++
	}
	for id, count := range reads {
		require.InDelta(t, passes, count, 4, "product %d", id)
	}
}
