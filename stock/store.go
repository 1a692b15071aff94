package stock

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

// fetchQueues is how many fetches run at once. A SKU always uses the same queue.
const fetchQueues = 16

// Store sells the SKUs of one named store. It is safe for concurrent use, and
// any number of Stores, in any number of processes, can share a Name.
type Store struct {
	cfg    Config
	client rueidis.Client
	logger *slog.Logger

	site      atomic.Pointer[site] // nil until the store is found
	attaching *batch.Queue[bool, attachment]
	control   line // to the meta key

	placing    placing
	fetching   [fetchQueues]*batch.Queue[demand, supply]
	permitting *batch.Queue[permitRequest, permitGrant]
	spent      spentCaps
	shortages  shortages
	consumers  knownConsumers
	counters   counters

	svc *service.Service
}

// New checks the config and returns a Store. It does not wait for Redis. The
// Store sweeps expired holds and old records in the background until Close.
func New(client rueidis.Client, cfg Config) (*Store, error) {
	if client == nil {
		return nil, invalid("%w", settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return nil, invalid("%w", err)
	}
	cfg.Name = strings.Clone(cfg.Name)
	s := &Store{cfg: cfg, client: client, logger: settings.Logger(cfg.Logger, "stock", cfg.Name)}
	s.svc = service.New()
	source := metrics.Source[Stats]{Package: "stock", Name: cfg.Name, Stats: s.Stats, Describe: Stats.describe}
	if err := metrics.Register(s.svc, cfg.MeterProvider, source); err != nil {
		return nil, invalid("%w", err)
	}
	s.attaching, s.permitting, s.control = newTurns(s, s.runAttach), newTurns(s, s.runPermits), newLine(s, 0)
	for i := range s.fetching {
		s.fetching[i] = newTurns(s, s.runFetch)
	}
	s.placing.orders = map[string]*placement{}
	s.svc.Go(s.sweep)
	s.svc.Go(s.watchShortages)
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

// enterFor admits a call about one SKU, and returns the SKU's name and the site.
// Unless it fails, the caller must call s.svc.Leave.
func (s *Store) enterFor(ctx context.Context, sku string) (string, *site, error) {
	if !s.svc.Enter() {
		return "", nil, ErrClosed
	}
	err := checkName("the SKU", sku)
	var at *site
	if err == nil {
		at, err = s.attachFor(ctx, sku)
	}
	if err != nil {
		s.svc.Leave()
	}
	return escape(sku), at, err
}

// enterLong admits a call that Close does not let finish: its ctx ends at once.
// The call defers leave with its error. Whichever step Close cut short, and that
// can be the application's own code, the error then matches ErrClosed.
func (s *Store) enterLong(ctx context.Context) (_ context.Context, leave func(*error), _ error) {
	if !s.svc.Enter() {
		return nil, nil, ErrClosed
	}
	ctx, cancel := service.Either(ctx, s.svc.Closing)
	return ctx, func(err *error) {
		cancel()
		if s.svc.Closing.Err() != nil {
			*err = cutShort(*err)
		}
		s.svc.Leave()
	}, nil
}
