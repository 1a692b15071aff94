package stock

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/internal/catalog"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/loss"
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/sweep"
	"github.com/shopcache/shopcache/stock/internal/transfer"
)

// Store sells the SKUs of one named store. It is safe for concurrent use, and
// any number of Stores, in any number of processes, can share a Name.
type Store struct {
	svc      *service.Service
	finder   *shard.Finder
	witness  *loss.Witness
	supplier *transfer.Supplier
	catalog  *catalog.Catalog
	orders   *order.Book
	journal  *journal.Journal
	outcomes outcomes
	placing  metrics.Latency
}

// New checks the config and returns a Store. It does not wait for Redis. The
// Store sweeps expired holds and old records in the background until Close.
func New(client rueidis.Client, cfg Config) (*Store, error) {
	if client == nil {
		return nil, errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	cfg.Name = strings.Clone(cfg.Name)

	s := &Store{svc: service.New()}
	shards := cfg.forShards()
	shards.Dismissed = func() { go s.closeRemoved() }
	s.finder = shard.NewFinder(client, s.svc, shards)
	s.witness = loss.NewWitness(s.finder)
	s.supplier = transfer.New(s.finder)
	s.orders = order.New(s.finder, s.supplier, cfg.HoldTTL)
	s.catalog = catalog.New(s.finder, s.supplier, s.orders.Changed)
	s.journal = journal.New(s.finder, func(sku string) {
		s.supplier.Shortages.Restocked(sku)
		s.orders.Changed()
	})
	source := metrics.Source[Stats]{Package: "stock", Name: cfg.Name, Stats: s.Stats, Describe: Stats.describe}
	source.Histograms = append(s.finder.Pipeline.Histograms(), s.placing.As("order_duration", "Calls of Deduct and Reserve."))
	if err := metrics.Register(s.svc, cfg.MeterProvider, source); err != nil {
		return nil, errors.Join(errs.Wrap(ErrInvalid, err), s.Close())
	}

	s.finder.Enrol(s.witness)
	s.svc.Go(s.witness.FollowConsumers)
	sweeper := &sweep.Sweeper{Finder: s.finder, Orders: s.orders, Catalog: s.catalog}
	s.svc.Go(sweeper.Run)
	s.svc.Go(s.supplier.WatchShortages)
	s.svc.Go(s.supplier.SupplyAhead)
	return s, nil
}

// Close lets running calls finish, within five seconds in all, and stops the
// Store's goroutines. It reports calls that were still waiting for Redis. Holds
// stay as they are, and the client stays open. Later calls return ErrClosed,
// and a second Close returns nil.
func (s *Store) Close() error {
	return s.svc.Close(service.Shutdown{Finish: func(_ context.Context, unfinished int) error {
		if unfinished > 0 {
			return fmt.Errorf("%w: %d calls were still running at Close", ErrOutcomeUnknown, unfinished)
		}
		return nil
	}})
}

// enterLong admits a call that Close does not let finish: its ctx ends at once.
// The call defers leave with its error. Whichever step Close cut short, and that
// can be the application's own code, the error then matches ErrClosed.
func (s *Store) enterLong(ctx context.Context) (context.Context, func(*error), error) {
	ctx, leave, admitted := s.svc.EnterLong(ctx)
	if !admitted {
		return nil, nil, ErrClosed
	}
	return ctx, func(err *error) {
		if s.svc.Closing.Err() != nil {
			*err = cutShort(*err)
		}
		leave()
	}, nil
}
