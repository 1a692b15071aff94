package service_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/service"
)

func TestBackoffDoublesUpToALimitWithJitter(t *testing.T) {
	for failures, most := range map[int]time.Duration{
		1: 50 * time.Millisecond, 2: 100 * time.Millisecond, 7: 2 * time.Second, math.MaxInt: 2 * time.Second,
	} {
		seen := map[time.Duration]bool{}
		for range 50 {
			pause := service.Backoff(failures)
			assert.GreaterOrEqual(t, pause, most/2)
			assert.LessOrEqual(t, pause, most)
			seen[pause] = true
		}
		assert.Greater(t, len(seen), 1)
	}
}
