package cache_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func lengthening(c *config) { c.TTL, c.MaxTTL, c.Jitter, c.LocalSize = time.Hour, 5*time.Hour, -1, -1 }

// expire ends the freshness of row 1, and leaves its entry in Redis.
func (f *fixture) expire() {
	f.Helper()
	words := strings.Split(f.entry(1), " ")
	words[5] = "1"
	require.NoError(f, f.redis("SET", 1, strings.Join(words, " "), "KEEPTTL").Error())
}

// hoursFresh reads row 1, and returns how long its entry then stays fresh.
func (f *fixture) hoursFresh(l *loader) int {
	f.Helper()
	f.get(l.Get, 1).value()
	seen, err := l.Inspect(f.Context(), 1)
	require.NoError(f, err)
	return int(seen.TTL.Round(time.Hour).Hours())
}

func TestUnchangedValueIsKeptLongerAcrossInstances(t *testing.T) {
	everywhere(t, func(f *fixture) {
		instances := []*loader{f.instance(lengthening), f.instance(lengthening)}
		for i, want := range []int{1, 2, 4, 5, 5} {
			assert.Equal(f, want, f.hoursFresh(instances[i%2]))
			kept, err := f.redis("TTL", 1).AsInt64()
			require.NoError(f, err)
			assert.InDelta(f, 2*want*3600, kept, 60, "the entry waits to be compared with")
			f.expire()
		}
		a := instances[0]
		assert.EqualValues(f, 2, a.Stats().Lengthened)

		f.db.fail(errSource)
		assert.ErrorIs(f, f.get(a.Get, 1).failure(), errSource, "what waits is not served as stale")
		f.db.fail(nil)
		f.db.set(1, "v2")
		assert.Equal(f, 1, f.hoursFresh(a))
	})
}

func TestInvalidationPutsAValueBackAtTTL(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		f.db.set(1, "v2") // so that the change leaves it as it is
		a := f.instance(lengthening)
		f.expect(a.Get, 1, "v2")
		f.expire()
		require.Equal(f, 2, f.hoursFresh(a))
		change(a)
		assert.Equal(f, 1, f.hoursFresh(a))
	})
}

func TestBackgroundRefreshLengthensToo(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(lengthening, revalidate)
		f.expect(a.Get, 1, "v1")
		_, err := a.SetTTL(f.Context(), 1, time.Millisecond)
		require.NoError(f, err)
		f.await("a longer TTL", func() bool { return f.hoursFresh(a) == 2 })
	})
}

func TestMaxTTLLeavesTTLForAlone(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(lengthening, func(c *config) { c.TTLFor = func(int, string) time.Duration { return time.Hour } })
		f.expect(a.Get, 1, "v1")
		f.expire()
		assert.Equal(f, 1, f.hoursFresh(a))
	})
}
