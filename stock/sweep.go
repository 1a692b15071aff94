package stock

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	sweepEvery = 200 * time.Millisecond
	// sweepOrders is about the most orders that one pass expires, and forgets.
	sweepOrders = 500
)

// sweep waits for the store to exist, and starts a sweeper on each shard.
func (s *Store) sweep() {
	trouble := service.Trouble{Logger: s.logger, Begins: "the store cannot be read, so holds are not swept", Ends: "the store can be read again"}
	for service.Sleep(s.svc.Closing, sweepEvery) {
		at, err := s.attach(s.svc.Closing, false)
		if errors.Is(err, errNoStore) {
			err = nil
		}
		trouble.Note(s.svc.Closing, err)
		if at != nil {
			for _, sh := range at.all {
				s.svc.Go(func() { sh.keepSweeping(s.svc.Closing) })
			}
			return
		}
	}
}

func (sh *shard) keepSweeping(ctx context.Context) {
	logger := sh.store.logger.With("shard", sh.index)
	failing := false
	for pause := time.Duration(0); service.Sleep(ctx, pause); {
		more, err := sh.sweep(ctx)
		// Instances drift apart, so that they seldom sweep the same holds.
		pause = sweepEvery/2 + rand.N(sweepEvery)
		if more && err == nil {
			pause = 0
		}
		lost := errors.Is(err, ErrLost)
		switch wasLost := sh.lost.Load(); {
		case ctx.Err() != nil:
		case lost && !wasLost:
			logger.Error("Redis has lost a shard; its buyers are refused until it is restored", "error", err)
		case err != nil && !failing:
			logger.Warn("a shard cannot be swept", "error", err)
		case err == nil && failing:
			logger.Info("a shard is being swept again")
		}
		if failing = err != nil; lost || !failing {
			sh.lost.Store(lost)
		}
	}
}

// due is what a shard's sweep has to do.
type due struct {
	holds, ended, doomed []string
	now                  int64
}

func (sh *shard) due(ctx context.Context) (due, error) {
	k := &sh.keys
	reply, err := sh.reads.do(ctx, sh.call(dueScript, []string{k.state, k.holds, k.ended, k.doomed}, digits(sweepOrders)))
	if err != nil {
		return due{}, err
	}
	parts := items(reply, 5)
	backlog, _ := parts[0].AsInt64()
	sh.backlog.Store(backlog)
	now, _ := parts[4].AsInt64()
	return due{holds: texts(parts[1]), ended: texts(parts[2]), doomed: texts(parts[3]), now: now}, nil
}

// sweep does one pass of what is due, and reports whether more may be.
func (sh *shard) sweep(ctx context.Context) (more bool, err error) {
	work, err := sh.due(ctx)
	if err != nil {
		return false, err
	}
	// Forgetting comes first: it frees the memory that the rest needs.
	forgotten, err := sh.forget(ctx, work.ended)
	var expiries errgroup.Group
	for _, order := range work.holds {
		expiries.Go(func() error {
			_, err := sh.followUp(ctx, order, shape{verb: verbExpire})
			if errors.Is(err, ErrUnknownOrder) {
				return nil
			}
			return err
		})
	}
	err = cmp.Or(err, expiries.Wait())
	for _, sku := range work.doomed {
		err = cmp.Or(err, sh.site.delete(ctx, sku, func(d definition) bool {
			return d.deleteAt != 0 && d.deleteAt <= work.now
		}))
	}
	return len(work.holds) >= sweepOrders || forgotten >= sweepOrders, err
}

// forget deletes the orders that entries of the ended list name, and counts them.
func (sh *shard) forget(ctx context.Context, entries []string) (int, error) {
	if len(entries) == 0 {
		return 0, nil
	}
	keys := []string{sh.keys.state, sh.keys.ended}
	for _, entry := range entries {
		_, orders, _ := strings.Cut(entry, " ")
		for order := range strings.FieldsSeq(orders) {
			keys = append(keys, sh.keys.order(order))
		}
	}
	_, err := sh.reads.do(ctx, sh.call(forgetScript, keys, entries[0], entries[len(entries)-1], digits(len(entries))))
	return len(keys) - 2, err
}
