package counter_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/counter"
)

func TestCountsEveryGoroutine(t *testing.T) {
	var c counter.Striped
	assert.Zero(t, c.Load())
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() {
			for range 500 {
				c.Inc()
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 100_000, c.Load())
}

func TestIncDoesNotAllocate(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, new(counter.Striped).Inc))
}
