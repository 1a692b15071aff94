package followtest

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

// TestMillionRows gives the command one transaction whose keys alone take more memory than it may.
// keyless makes a table with no primary key fit to follow.
func (s *Subject) TestMillionRows(t *testing.T, keyless ...string) {
	const limit, padding = 200 << 20, 200
	r := s.Rig(t, "CREATE TABLE $t (id VARCHAR(250), v VARCHAR(3))")
	r.Exec(keyless...)
	_, cmd := r.command()
	r.AwaitPosition()
	r.AwaitLog("cleared the caches") // which comes through a pipe, and so may trail the position
	var sample []string
	for _, n := range []string{"0", "1", "499999", "777777", "999999"} {
		sample = append(sample, strings.Repeat("k", padding)+n)
	}
	r.Read(append(sample, "last")...)
	require.NoError(t, r.Loader.Close()) // which would only hear of each key

	began := time.Now()
	r.Logged.Reset()
	r.Exec(fmt.Sprintf("INSERT INTO $t SELECT CONCAT(REPEAT('k', %d), n), 'new' FROM %s", padding, numbers(6)), "INSERT INTO $t VALUES ('last', 'new')")
	committed := time.Now()
	for done := false; !done; { // on a busy machine, the whole may take longer than Patience
		before := r.commandsRun()
		r.Await("more keys are invalidated", func() bool {
			time.Sleep(100 * time.Millisecond)
			done = len(s.Redis.Keys(t, "cache:"+r.Table+":last")) == 0
			return done || r.commandsRun() > before+100_000
		})
	}
	for _, key := range sample {
		assert.Empty(t, s.Redis.Keys(t, "cache:"+r.Table+":"+key))
	}
	assert.NotContains(t, r.Logged.String(), "cleared")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	if err != nil {
		t.Skip("only Linux tells the peak of memory")
	}
	peak := r.number(`VmHWM:\s*(\d+) kB`, string(status))
	t.Logf("written in %v, invalidated in %v, with a peak of %d MiB", committed.Sub(began), time.Since(committed), peak>>10)
	assert.Less(t, peak<<10, limit)
}

// commandsRun includes those of scripts.
func (r *Rig) commandsRun() int {
	info, err := r.Client.Do(r.Context(), r.Client.B().Info().Section("stats").Build()).ToString()
	require.NoError(r, err)
	return r.number(`total_commands_processed:(\d+)`, info)
}

func (r *Rig) number(pattern, text string) int {
	n, err := strconv.Atoi(regexp.MustCompile(pattern).FindStringSubmatch(text)[1])
	require.NoError(r, err)
	return n
}

// BenchmarkLag measures from the return of a commit until another instance has the new row, with the command
// between them. The peer is a writer that calls Invalidate itself.
func (s *Subject) BenchmarkLag(b *testing.B) {
	r := s.Rig(b)
	second := r.NewLoader(s.Redis.Client(b), cache.Config[string, string]{})
	var version int
	measure := func(b *testing.B, afterCommit func(key string)) {
		var lags []time.Duration
		for b.Loop() {
			version++ // each has a row of its own, so that no second invalidation helps it
			key := strconv.Itoa(version + 10)
			r.Get(second, key)
			r.Exec("INSERT INTO $t VALUES (" + key + ", 'new', 0)")
			committed := time.Now()
			afterCommit(key)
			for r.Get(second, key)[0] != "new" {
				time.Sleep(50 * time.Microsecond)
			}
			lags = append(lags, time.Since(committed))
		}
		slices.Sort(lags)
		b.ReportMetric(lags[len(lags)/2].Seconds()*1000, "p50-ms")
		b.ReportMetric(lags[len(lags)*99/100].Seconds()*1000, "p99-ms")
	}
	b.Run("Invalidate", func(b *testing.B) {
		writer, err := cache.NewInvalidator(r.Client, cache.InvalidatorConfig{Name: r.Table, RedisTimeout: Patience})
		require.NoError(b, err)
		defer writer.Close()
		measure(b, func(key string) { require.NoError(b, writer.Invalidate(b.Context(), key)) })
	})
	r.command()
	r.AwaitPosition()
	b.Run("follower", func(b *testing.B) { measure(b, func(string) {}) })
}
