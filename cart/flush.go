package cart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/command"
	"github.com/shopcache/shopcache/internal/lifecycle"
	"github.com/shopcache/shopcache/internal/pipeline"
)

const (
	// claimCarts is the most carts to take from one partition at a time.
	claimCarts = 100
	// claimMillis is how long a dead flusher keeps the others from a partition.
	claimMillis = "3000"
)

// Flush returns once the database has every change that was made before the call,
// on any instance. Otherwise it returns ErrPending. Without a Database it does nothing.
func (s *Store) Flush(ctx context.Context) error {
	if !s.work.Enter() {
		return ErrClosed
	}
	defer s.work.Leave()
	if s.cfg.Database == nil {
		return nil
	}
	return s.flush(ctx)
}

func (s *Store) flush(ctx context.Context) error {
	err := s.drain(ctx, "0")
	_, _ = s.count(ctx) // only for Stats and the message
	if err != nil {
		return &failure{ErrPending, fmt.Errorf("about %d carts: %w", s.backlog(), err)}
	}
	return nil
}

func (s *Store) keepFlushing(ctx context.Context) {
	for failing := false; lifecycle.Sleep(ctx, s.cfg.FlushEvery); {
		err := s.drain(ctx, claimMillis)
		if err != nil && !failing && ctx.Err() == nil {
			s.logger.Warn("carts cannot be saved; they wait in Redis", "error", err)
		} else if err == nil && failing {
			s.logger.Info("carts are being saved again")
		}
		failing = err != nil
	}
}

// keepCounting keeps the backlog in Stats current while the flusher waits for the database.
func (s *Store) keepCounting(ctx context.Context) {
	for lifecycle.Sleep(ctx, min(s.cfg.FlushEvery, time.Second)) {
		_, _ = s.count(ctx) // the flusher reports trouble with Redis
	}
}

// count reads the size of each partition's backlog, for the caller and for Stats.
func (s *Store) count(ctx context.Context) (sizes [partitionCount]int64, failed error) {
	var calls [partitionCount]pipeline.Call
	for i := range calls {
		calls[i] = s.redis.Start(command.Command{Name: "ZCARD", Keys: []string{s.keys.partitions[i].unsaved}})
	}
	for i, call := range calls {
		size, err := call.Wait(ctx).AsInt64()
		if failed = cmp.Or(failed, err); err == nil {
			sizes[i] = size
			s.keys.partitions[i].backlog.Store(size)
		}
	}
	return sizes, failed
}

// claim is some of a partition's unsaved carts, and a drain's place in that partition.
type claim struct {
	*partition
	size   int64  // of the backlog when the drain began
	upTo   string // Redis time of the drain's first visit
	stuck  int    // carts that stay at the front, because they cannot be saved
	readAt string
	names  []string
}

// drain saves the carts that are unsaved now, and none that change later, so it
// ends however busy the shop is. Unless claimFor is "0", it passes over partitions
// that another instance is working on.
func (s *Store) drain(ctx context.Context, claimFor string) error {
	sizes, failed := s.count(ctx)
	var open []*claim
	for _, i := range rand.Perm(partitionCount) {
		if sizes[i] > 0 {
			open = append(open, &claim{partition: &s.keys.partitions[i], size: sizes[i]})
		}
	}

	for len(open) > 0 {
		group := open[:fitOneBatch(open)]
		open = open[len(group):]
		failed = cmp.Or(failed, s.claimAll(ctx, group, claimFor))
		err := s.save(ctx, group)
		if _, partial := errors.AsType[*partialSave](err); err != nil && !partial {
			return err
		}
		failed = cmp.Or(failed, err)
		for _, c := range group {
			if len(c.names) == claimCarts {
				open = append(open, c)
			}
		}
	}
	return failed
}

// fitOneBatch returns how many of the first partitions make about one batch.
func fitOneBatch(open []*claim) int {
	total := int64(0)
	for i, c := range open {
		if total += min(c.size, claimCarts); total > databaseBatch {
			return i
		}
	}
	return len(open)
}

func (s *Store) claimAll(ctx context.Context, claims []*claim, claimFor string) (failed error) {
	calls := make([]pipeline.Call, len(claims))
	for i, c := range claims {
		calls[i] = s.redis.Start(claimScript.Call([]string{c.unsaved, c.claim},
			strconv.Itoa(c.stuck), strconv.Itoa(claimCarts), c.upTo, claimFor))
	}
	for i, c := range claims {
		c.names = nil
		parts, err := calls[i].Wait(ctx).ToArray()
		if failed = cmp.Or(failed, err); len(parts) == 2 {
			c.readAt, _ = parts[0].ToString()
			c.names, _ = parts[1].AsStrSlice()
			c.upTo = cmp.Or(c.upTo, c.readAt)
		}
	}
	return failed
}
