package service_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/service"
)

func TestShutGroupWaitsForAdmittedWorkAndItsChildren(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g service.Group
		require.True(t, g.Enter())
		g.Shut()
		assert.False(t, g.Enter())

		left := make(chan int, 2)
		for range 2 {
			go func() { left <- g.Wait(t.Context()) }()
		}
		release := make(chan struct{})
		g.Go(func() { <-release })
		g.Leave()
		synctest.Wait()
		assert.Empty(t, left)

		close(release)
		assert.Zero(t, <-left)
		assert.Zero(t, <-left)
	})
}

func TestWaitGivesUpAndCanBeRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g service.Group
		for range 2 {
			g.Go(func() { time.Sleep(time.Minute) })
			g.Go(func() { time.Sleep(time.Hour) })
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			assert.Equal(t, 1, g.Wait(ctx))
			cancel()
			assert.Zero(t, g.Wait(t.Context()))
		}
	})
}

func TestSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		assert.True(t, service.Sleep(ctx, time.Second))
		assert.Equal(t, time.Second, time.Since(began))
		assert.False(t, service.Sleep(ctx, time.Hour))
		assert.Equal(t, 3*time.Second, time.Since(began))
		assert.False(t, service.Sleep(ctx, 0))
	})
}

func TestSignalsCountAsOneAndNeverBlock(t *testing.T) {
	s := service.NewSignal()
	assert.Empty(t, s)
	s.Raise()
	s.Raise()
	assert.Len(t, s, 1)
	assert.NotPanics(t, service.Signal(nil).Raise)
}
