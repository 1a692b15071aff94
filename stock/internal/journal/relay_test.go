package journal

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/stock/internal/shard"
)

// batchesOf returns the sizes of a relay's first batches, from a journal that starts with
// a backlog and gains an event each millisecond. The clock is synctest's, so they are exact.
func batchesOf(t *testing.T, backlog, count int) (sizes []int) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		r := &relay{journal: &Journal{finder: &shard.Finder{Config: shard.Config{Logger: slog.New(slog.DiscardHandler)}}}, sh: &shard.Shard{}}
		began, taken := time.Now(), 0
		assert.NoError(t, r.run(ctx, func(context.Context) (int, error) {
			size := min(backlog+int(time.Since(began).Milliseconds())-taken, relayEvents)
			time.Sleep(time.Millisecond) // the handler's transaction
			if taken, sizes = taken+size, append(sizes, size); len(sizes) == count {
				stop()
			}
			return size, nil
		}))
	})
	return sizes
}

func TestATrickleOfEventsIsGatheredIntoBatches(t *testing.T) {
	assert.Equal(t, []int{1, 21, 21}, batchesOf(t, 1, 3))
}

func TestABacklogIsRelayedWithNoPause(t *testing.T) {
	assert.Equal(t, []int{relayEvents, relayEvents, 2}, batchesOf(t, 2*relayEvents, 3))
}
