package pipeline

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/link"
)

func steady(millis int64) link.Latency {
	trip := time.Duration(millis) * time.Millisecond
	return link.Latency{Least: trip, Most: trip}
}

// pingsUntilChange returns how many such pings change the verdict, or 0 if a thousand do not.
func pingsUntilChange(p *pace, took link.Latency, now time.Time) int {
	before := p.slow.Load()
	for n := 1; n <= 1000; n++ {
		p.note(took, nil, now)
		if p.slow.Load() != before {
			return n
		}
	}
	return 0
}

func TestOnlyProofChangesThePace(t *testing.T) {
	p, now := &pace{limit: leastSlow}, time.Now()
	busy := link.Latency{Least: 30 * time.Millisecond, Most: time.Second}
	assert.Zero(t, pingsUntilChange(p, steady(90), now))
	assert.Zero(t, pingsUntilChange(p, busy, now))
	for range 10 {
		assert.True(t, p.note(steady(900), nil, now))
		assert.True(t, p.note(steady(900), nil, now))
		assert.False(t, p.note(steady(900), errors.New("no answer"), now), "that is for the breaker")
	}

	require.Equal(t, slowAfter, pingsUntilChange(p, steady(220), now))
	assert.Zero(t, pingsUntilChange(p, steady(90), now))
	assert.Zero(t, pingsUntilChange(p, busy, now))
	assert.Equal(t, leastCalm, pingsUntilChange(p, steady(50), now))
}

func TestRelapsesLengthenTheRest(t *testing.T) {
	p, now := &pace{limit: leastSlow}, time.Now()
	rest := func() int {
		require.Equal(t, slowAfter, pingsUntilChange(p, steady(220), now))
		return pingsUntilChange(p, steady(1), now)
	}
	for _, want := range []int{8, 16, 32, 64, 128, 256, 256} {
		assert.Equal(t, want, rest())
	}
	now = now.Add(time.Minute)
	assert.Equal(t, leastCalm, rest())
}
