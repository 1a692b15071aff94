package order

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

func click(began time.Time, lines string) *placement {
	return &placement{began: began, call: shard.OrderCall{Key: "ann:order", Shape: shard.Shape{Text: lines}}}
}

func TestSecondClickSharesOnlyAnAnswerThatStillHolds(t *testing.T) {
	refusal := &fault.Refusal{Reason: fault.ErrInsufficient}
	for name, c := range map[string]struct {
		err                          error
		later                        time.Duration
		restocked, cancelled, shared bool
	}{
		"a sale":                    {shared: true},
		"a sale, then a restock":    {restocked: true, shared: true},
		"a refusal":                 {err: refusal, shared: true},
		"a refusal, then a restock": {err: refusal, restocked: true},
		"an old refusal":            {err: refusal, later: transfer.ShortageLasts},
		"a caller that left":        {err: context.Canceled, cancelled: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				inFlight := placing{orders: map[string]*placement{}}
				first := click(time.Now(), "tv:1")
				require.Nil(t, inFlight.enter(first))
				if c.restocked {
					inFlight.changed("")
				}
				go func() {
					synctest.Wait() // until the second click waits
					inFlight.finish(first, record.Receipt{}, c.err, c.cancelled)
				}()
				answered, err := inFlight.join(t.Context(), click(first.began.Add(c.later), "tv:1"))
				require.NoError(t, err)
				assert.Equal(t, c.shared, answered == first)
			})
		})
	}
}

func TestOrderWithOtherLinesDoesNotWait(t *testing.T) {
	inFlight := placing{orders: map[string]*placement{}}
	require.Nil(t, inFlight.enter(click(time.Now(), "tv:1")))
	assert.Nil(t, inFlight.enter(click(time.Now(), "tv:2")))
}
