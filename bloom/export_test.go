package bloom

import (
	"context"

	"github.com/shopcache/shopcache/internal/redis/roll"
)

// MendWithShortTail reports a loss of more adds than the Filter remembers, of which it has the last.
func (f *Filter) MendWithShortTail(ctx context.Context, last string) error {
	memo := formatAdd(f.redis.known.Load().current.id, []uint64{hashOf(last)})
	return f.mend(ctx, roll.Loss{Cause: roll.Failover, Proven: true, Memos: []string{memo}, Serves: func(string) bool { return true }})
}

// MaxPending is the number of undelivered keys past which the stored filter is given up.
const MaxPending = maxPending
