package journal

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Missed reports whether the shard has events that will not be delivered to a consumer from now on.
func Missed(ctx context.Context, sh *shard.Shard, consumer string) (bool, error) {
	delivered, state, err := progress(ctx, sh)
	return delivered[consumer] > 0 || state.Trimmed > 0 || state.Epoch > 0, err
}

// Passed returns the position of the last entry that will not be delivered to a consumer from
// now on, or 0. One that has had nothing starts where the slowest of the others was when it
// was added. The slowest may have moved on since, so the position can be too high.
func Passed(ctx context.Context, sh *shard.Shard, consumer string) (slowest int64, _ error) {
	reply, err := sh.Reads.Do(ctx, shard.Plain("HGETALL", sh.Keys.Consumers))
	if err != nil {
		return 0, err
	}
	cursors, _ := reply.AsStrMap()
	for name, cursor := range cursors {
		position := (&record.Fields{Rest: cursor}).Int()
		switch {
		case position == 0:
		case name == consumer:
			return position, nil
		case slowest == 0 || position < slowest:
			slowest = position
		}
	}
	return slowest, nil
}

// OldestLacked returns the position of the oldest event that some consumer may lack, or
// math.MaxInt64. It passes over the dead letters for which ignore holds.
func OldestLacked(ctx context.Context, sh *shard.Shard, ignore func(consumer string, position int64) bool) (int64, error) {
	// The journal is read first, since an event moves from there to the dead letters.
	reply, err := sh.Reads.Do(ctx, shard.Plain("XRANGE", sh.Keys.Journal, "-", "+", "COUNT", "1"))
	if err != nil {
		return 0, err
	}
	entries, err := reply.AsXRange()
	if err != nil {
		return 0, err
	}
	oldest := int64(math.MaxInt64)
	if len(entries) > 0 {
		position, _, _ := strings.Cut(entries[0].ID, "-")
		oldest = (&record.Fields{Rest: position}).Int()
	}

	delivered, _, err := progress(ctx, sh) // it fails if the shard is lost
	if err != nil {
		return 0, err
	}
	for consumer := range delivered {
		err := eachDeadLetter(ctx, sh, consumer, func(letter DeadLetter) bool {
			if ignore(consumer, letter.Event.Position) {
				return true
			}
			oldest = min(oldest, letter.Event.Position)
			return false
		})
		if err != nil && !errors.Is(err, fault.ErrStopped) {
			return 0, err
		}
	}
	return oldest, nil
}

// IsBadEvent returns the ID that an error of [BadEvent] names.
func IsBadEvent(err error) (id string, named bool) {
	if bad, ok := errors.AsType[*badEventError](err); ok {
		return bad.id, true
	}
	return "", false
}
