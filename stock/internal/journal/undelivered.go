package journal

import (
	"context"
	"maps"
	"slices"

	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Undelivered counts a shard's events that some consumer has yet to get, and its dead
// letters. With no consumer, that is all events that the shard still has.
func Undelivered(ctx context.Context, sh *shard.Shard) (events, deadLetters int64, err error) {
	delivered, state, err := progress(ctx, sh)
	if err != nil {
		return 0, 0, err
	}
	if len(delivered) == 0 {
		return state.Events - state.Trimmed, 0, nil
	}
	for consumer := range delivered {
		reply, err := sh.Reads.Do(ctx, shard.Plain("ZCARD", sh.Keys.DeadLetters(consumer)))
		if err != nil {
			return 0, 0, err
		}
		count, _ := reply.AsInt64()
		deadLetters += count
	}
	return state.Events - slices.Min(slices.Collect(maps.Values(delivered))), deadLetters, nil
}
