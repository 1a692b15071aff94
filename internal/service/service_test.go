package service_test

import (
	"context"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/service"
)

func TestCloseLetsCallsFinishAndThenStopsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := service.New()
		var steps []string
		require.True(t, s.Enter())
		s.Continue(func() {
			time.Sleep(time.Second)
			steps = append(steps, "call")
		})
		s.Leave()
		s.OnStop(func() { steps = append(steps, "stop") })
		long, leave, _ := s.EnterLong(t.Context())
		context.AfterFunc(long, leave)

		err := s.Close(service.Shutdown{
			Begin: func() { assert.False(t, s.Enter()) },
			Finish: func(_ context.Context, unfinished int) error {
				assert.Zero(t, unfinished)
				steps = append(steps, "finish")
				return io.EOF
			},
		})
		assert.Equal(t, io.EOF, err)
		assert.Equal(t, []string{"call", "finish", "stop"}, steps)
		assert.NoError(t, s.Close(service.Shutdown{}))
	})
}

func TestCloseTakesAtMostFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, stuck := service.New(), make(chan struct{})
		defer close(stuck)
		s.Enter()
		s.Go(func() { <-stuck })
		began := time.Now()
		assert.NoError(t, s.Close(service.Shutdown{Finish: func(ctx context.Context, unfinished int) error {
			assert.Equal(t, 1, unfinished)
			assert.False(t, service.Until(ctx, func() bool { return false }))
			return nil
		}}))
		assert.Less(t, time.Since(began), 5*time.Second)
	})
}

func TestRetryGoesOnUntilNothingIsPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, wake := service.New(), service.NewSignal()
		results := make(chan error, 3)
		trouble := &service.Trouble{Logger: slog.New(slog.DiscardHandler)}
		s.Retry(wake, trouble, func() bool { return len(results) > 0 }, func(context.Context) error { return <-results })
		results <- io.EOF
		results <- nil
		results <- nil

		wake.Raise()
		synctest.Wait()
		assert.Len(t, results, 2, "it rests after a failure")
		time.Sleep(time.Second)
		assert.Empty(t, results)
		assert.NoError(t, s.Close(service.Shutdown{}))
	})
}
