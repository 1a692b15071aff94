package service_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/service"
)

func TestPoolUsesIdleGoroutinesAndLetsThemGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running service.Group
		pool := service.NewPool(t.Context(), &running)
		goroutines := func() int {
			synctest.Wait()
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			return running.Wait(ended)
		}

		release := make(chan struct{})
		pool.Go(func() {})
		assert.Equal(t, 1, goroutines())
		pool.Go(func() { <-release })
		assert.Equal(t, 1, goroutines(), "an idle goroutine takes the work")
		pool.Go(func() { <-release })
		assert.Equal(t, 2, goroutines(), "a busy one holds nobody up")

		close(release)
		time.Sleep(time.Second)
		assert.Zero(t, goroutines())
	})
}
