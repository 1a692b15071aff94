package sweep

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/catalog"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Sweeper does the work that time makes due. Every instance runs one.
type Sweeper struct {
	Finder  *shard.Finder
	Orders  *order.Book
	Catalog *catalog.Catalog
}

const sweepEvery = 200 * time.Millisecond

// Run waits for the store to exist, and starts a sweeper on each shard.
func (s *Sweeper) Run() {
	ctx := s.Finder.Service.Closing
	trouble := service.Trouble{
		Logger: s.Finder.Config.Logger,
		Begins: "the store cannot be read, so holds are not swept",
		Ends:   "the store can be read again",
	}
	for service.Sleep(ctx, sweepEvery) {
		set, err := s.Finder.Attach(ctx, false)
		if errors.Is(err, shard.ErrNoStore) {
			err = nil
		}
		trouble.Note(ctx, err)
		if set != nil {
			for _, sh := range set.All {
				outdated := make(chan struct{})
				s.Finder.Service.Go(func() { s.keepSweeping(ctx, sh, outdated) })
				s.Finder.Service.Go(func() { keepMigrating(ctx, sh, outdated) })
			}
			return
		}
	}
}

func (s *Sweeper) keepSweeping(ctx context.Context, sh *shard.Shard, outdated chan<- struct{}) {
	logger := sh.Config.Logger.With("shard", sh.Index)
	failing := false
	for pause := time.Duration(0); service.Sleep(ctx, pause); {
		more, err := s.sweep(ctx, sh, outdated)
		// Instances drift apart, so that they seldom sweep the same holds.
		pause = sweepEvery/2 + rand.N(sweepEvery)
		if more && err == nil {
			pause = 0
		}
		lost := errors.Is(err, fault.ErrLost)
		wasLost := sh.Lost.Load()
		switch {
		case ctx.Err() != nil:
		case lost && !wasLost:
			logger.Error("Redis has lost a shard; its buyers are refused until it is restored", "error", err)
		case err != nil && !failing:
			logger.Warn("a shard cannot be swept", "error", err)
		case err == nil && failing:
			logger.Info("a shard is being swept again")
		}
		failing = err != nil
		if lost || !failing {
			sh.Lost.Store(lost)
		}
	}
}

// sweep does one pass of what is due, and reports whether more may be. If the shard
// is in an older format, it tells whoever waits on outdated.
func (s *Sweeper) sweep(ctx context.Context, sh *shard.Shard, outdated chan<- struct{}) (more bool, err error) {
	work, err := sh.Due(ctx)
	if err != nil {
		return false, err
	}
	if work.Format != record.ShardV2 {
		select {
		case outdated <- struct{}{}:
		default:
		}
	}
	// Forgetting comes first: it frees the memory that the rest needs.
	forgotten, err := forget(ctx, sh, work.Ended)
	err = cmp.Or(err, deleteKeys(ctx, sh, work.Keys), s.Orders.Expire(ctx, sh, work.Holds))
	for _, sku := range work.Doomed {
		err = cmp.Or(err, s.Catalog.DeleteDue(ctx, sh.Set, sku, work.Now))
	}
	return max(len(work.Holds), len(work.Keys), forgotten) >= shard.SweepOrders, err
}

// deleteKeys deletes the request IDs, copies of deleted SKUs and permits whose time is up.
func deleteKeys(ctx context.Context, sh *shard.Shard, suffixes []string) error {
	if len(suffixes) == 0 {
		return nil
	}
	keys := []string{sh.Keys.State, sh.Keys.Expiring}
	for _, suffix := range suffixes {
		keys = append(keys, sh.Keys.Prefix+suffix)
	}
	_, err := sh.Reads.Do(ctx, sh.Script(shard.ExpireScript, keys))
	return err
}

// forget deletes the orders that entries of the ended list name, and counts them.
func forget(ctx context.Context, sh *shard.Shard, entries []string) (int, error) {
	if len(entries) == 0 {
		return 0, nil
	}
	keys := []string{sh.Keys.State, sh.Keys.Ended}
	for _, entry := range entries {
		_, orders, _ := strings.Cut(entry, " ")
		for name := range strings.FieldsSeq(orders) {
			keys = append(keys, sh.Keys.Order(name))
		}
	}
	_, err := sh.Reads.Do(ctx, sh.Script(shard.ForgetScript, keys, entries[0], entries[len(entries)-1], record.Digits(len(entries))))
	return len(keys) - 2, err
}
