package shard

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/stock/internal/record"
)

// SweepOrders is about the most orders that one pass expires, and forgets.
const SweepOrders = 4 * BatchWeight

// Work is what a shard's sweep has to do.
type Work struct {
	Holds, Ended, Doomed []string
	Keys                 []string // suffixes
	Format               string
	Now                  int64
}

// Due reads the shard's overdue work, and notes its backlog.
func (sh *Shard) Due(ctx context.Context) (Work, error) {
	k := &sh.Keys
	reply, err := sh.Reads.Do(ctx, sh.Script(dueScript, []string{k.State, k.Holds, k.Ended, k.Doomed, k.Expiring}, record.Digits(SweepOrders)))
	if err != nil {
		return Work{}, err
	}
	parts := items(reply, 7)
	backlog, _ := parts[0].AsInt64()
	sh.Backlog.Store(backlog)
	now, _ := parts[5].AsInt64()
	return Work{Holds: Texts(parts[1]), Ended: Texts(parts[2]), Doomed: Texts(parts[3]), Keys: Texts(parts[4]), Format: Text(parts[6]), Now: now}, nil
}

// Contested lists up to BatchWeight pinned holds that are overdue or cancelled, after the first skip.
func (sh *Shard) Contested(ctx context.Context, skip int) ([]string, error) {
	from, now := int64(record.PinnedFrom), sh.finder.Pipeline.Link().RedisTime(time.Now())
	reply, err := sh.Reads.Do(ctx, Plain("ZRANGEBYSCORE", sh.Keys.Holds,
		record.Digits(from), record.Digits(from+now), "LIMIT", record.Digits(skip), record.Digits(BatchWeight)))
	return Texts(reply), err
}
