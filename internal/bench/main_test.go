package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/bench/harness"
	"github.com/shopcache/shopcache/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func quickOptions(t *testing.T) options {
	redistest.Start(t, redistest.Single) // skips the test where there is no redis-server
	return options{rounds: 1, turnTime: 10 * time.Millisecond, shrink: 100}
}

func TestEveryRowYieldsFigures(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), quickOptions(t), &out))

	header, table, found := strings.Cut(out.String(), harness.TableHeader)
	require.True(t, found)
	assert.Regexp(t, `Redis: \d+\.\d+`, header)
	for _, row := range allRows() {
		assert.Contains(t, table, row.Name)
		for _, side := range row.Sides {
			var line string
			line, table, _ = strings.Cut(table, "\n")
			assert.Regexp(t, `\| \Q`+side.Name+`\E \| -?\d[\d.]*[kM]? \Q`+string(row.Metric)+`\E \|`, line, row.Name)
		}
	}
	assert.Empty(t, table)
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
