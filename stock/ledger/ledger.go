package ledger

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/inside"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/verdict"
	"github.com/shopcache/shopcache/stock/ledger/internal/books"
)

// Consumer is the name under which a Ledger reads the journal. Give it to
// [stock.Store.DeadLetters], and to no Relay of your own.
const Consumer = "ledger"

// drainWithin is how long Close waits for the last events to be booked.
const drainWithin = 2 * time.Second

// Ledger is a Store together with its books. It is safe for concurrent use, and any number
// of Ledgers, in any number of processes, can share a Name and a database.
type Ledger struct {
	cfg    Config
	svc    *service.Service
	store  *stock.Store
	finder *shard.Finder
	books  *books.Books
	court  *verdict.Court
	logger *slog.Logger
	counts counts
	joined atomic.Bool // the books have been compared with Redis, and the background work runs
}

// Open makes or upgrades the tables, and restores what Redis has lost. Until Close, the
// Ledger then books events, restores after every loss, reconciles and compacts. db must
// lead to the primary. One connection is enough.
//
// It returns stock.ErrInvalid for an unknown kind of database, missing rights, tables from a
// later release, or a store whose earlier events the database lacks: see [Import]. It returns
// stock.ErrUnavailable if the database gives no answer.
//
// If Redis gives none, Open succeeds, and the Ledger goes on trying. Until it has got through
// and restored what was lost, the Store's calls return the reason, such as stock.ErrUnavailable.
func Open(ctx context.Context, client rueidis.Client, db *sql.DB, cfg Config) (*Ledger, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	store, err := stock.New(client, cfg.Stock)
	if err != nil {
		return nil, err
	}
	finder := inside.Of(store).Finder
	finder.SelfRestoring.Store(true)
	l := &Ledger{cfg: cfg, svc: service.New(), store: store, finder: finder, logger: finder.Config.Logger}
	if err := l.open(ctx, db); err != nil {
		return nil, errors.Join(err, store.Close(), l.svc.Close(service.Shutdown{}))
	}
	return l, nil
}

func (l *Ledger) open(ctx context.Context, db *sql.DB) (err error) {
	name := l.finder.Config.Name
	source := metrics.Source[Stats]{Package: "ledger", Name: name, Stats: l.Stats, Describe: Stats.describe}
	if err := metrics.Register(l.svc, l.cfg.Stock.MeterProvider, source); err != nil {
		return errs.Wrap(stock.ErrInvalid, err)
	}
	l.books, err = openBooks(ctx, db, name)
	if err != nil {
		return err
	}
	l.court, err = verdict.New(ctx, l.books.DB, l.finder, inside.Of(l.store).Orders, Consumer)
	if err != nil {
		return err
	}
	l.finder.SetArchive(newArchive(l.finder.Service.Closing, l.books, l.court))
	return l.start(ctx)
}

// Store returns the Store whose books these are. The Ledger closes it.
func (l *Ledger) Store() *stock.Store { return l.store }

// Level counts a SKU's units as booked in the database, which is a moment behind Redis
// and leaves out dead letters. It needs no Redis. A SKU that never had units, or was
// deleted, has a zero Level.
func (l *Ledger) Level(ctx context.Context, sku string) (stock.Level, error) {
	if !l.svc.Enter() {
		return stock.Level{}, stock.ErrClosed
	}
	defer l.svc.Leave()
	if err := input.Name("the SKU", sku); err != nil {
		return stock.Level{}, err
	}
	return l.books.Level(ctx, sku)
}

// Reconcile compares the given SKUs, or all, with the books now. It is
// [stock.Store.Reconcile], and its results go to [stock.Store.Repair].
func (l *Ledger) Reconcile(ctx context.Context, skus ...string) ([]stock.Difference, error) {
	return l.store.Reconcile(ctx, stock.Books{Consumer: Consumer, Totals: l.books.Totals}, skus...)
}

// ReplayDeadLetters offers each dead letter to OnEvents again, and returns how many are
// now booked. They come after later events of their shard, and even of their order.
func (l *Ledger) ReplayDeadLetters(ctx context.Context) (int, error) {
	return l.store.ReplayDeadLetters(ctx, Consumer, l.handle)
}

// Close gives the events so far two seconds to be booked, and closes the Store, within
// five seconds in all. What is left stays in Redis for the next Ledger. The client and
// the database stay open. A second Close returns nil.
func (l *Ledger) Close() error {
	return l.svc.Close(service.Shutdown{Finish: func(ctx context.Context, _ int) error {
		l.drain(ctx)
		closed := make(chan error, 1)
		l.svc.Go(func() { closed <- l.store.Close() })
		select {
		case err := <-closed:
			return err
		case <-ctx.Done():
			return errs.Wrapf(stock.ErrOutcomeUnknown, "calls were still running at Close")
		}
	}})
}

func (l *Ledger) drain(ctx context.Context) {
	if !l.joined.Load() || l.finder.Service.Closing.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainWithin)
	defer cancel()
	// A verdict that is not carried now, or an event that is not booked, is only late.
	_ = l.court.Flush(ctx)
	_ = shard.InParallel(l.finder.Found().All, func(sh *shard.Shard) error {
		state, err := sh.State(ctx)
		if err != nil {
			return err
		}
		return journal.AwaitDelivery(ctx, sh, Consumer, state)
	})
}
