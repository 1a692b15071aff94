package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/outbox/internal/table"
	"github.com/shopcache/shopcache/cache/outbox/internal/watch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/internal/sqldb"
)

// statementRows keeps an INSERT of the longest keys to a few megabytes.
const statementRows = 32

// Outbox writes invalidations in transactions, and delivers them. It is safe for
// concurrent use. One serves all the caches on its Redis.
type Outbox struct {
	svc    *service.Service
	worker *worker
	// ids numbers rows and holders. It starts at a random place, so that no other process has
	// its numbers. A number from the database could be used again after its row is deleted.
	ids      atomic.Int64
	attempts sync.Map // the *sql.Tx of each running Transact, to its *attempt
}

// Open makes the outbox's table if it is missing, and starts to deliver what is in it, also
// for other processes. It needs the database, which must be the primary. If Redis does not
// answer within RedisTimeout, it goes on without. Give it the client of the Loaders.
// An idle Outbox sends the database one query a second.
//
// A bad Config or a missing right gives cache.ErrInvalid, and a database that does not answer cache.ErrUnavailable.
func Open(ctx context.Context, client rueidis.Client, db *sql.DB, cfg Config) (*Outbox, error) {
	if client == nil {
		return nil, errs.Wrap(cache.ErrInvalid, settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return nil, errs.Wrap(cache.ErrInvalid, err)
	}
	rows, err := table.Open(ctx, db, cfg.Name)
	if err != nil {
		return nil, sqldb.Label(err, cache.ErrInvalid, cache.ErrUnavailable)
	}

	o := &Outbox{svc: service.New()}
	o.ids.Store(rand.Int64N(1 << 62))
	logger := settings.Logger(cfg.Logger, "outbox", cfg.Name)
	o.worker = &worker{
		id:      o.ids.Add(1),
		table:   rows,
		courier: courier.New(o.svc, client, courier.Config{RedisTimeout: cfg.RedisTimeout, MinReplicas: cfg.MinReplicas, Logger: cfg.Logger}),
		link:    link.Open(o.svc, client),
		home: &home{
			client: client, key: "outbox:" + cfg.Name + ":home", timeout: cfg.RedisTimeout,
			trouble: &service.Trouble{Logger: logger, Begins: "Redis refuses the outbox's key", Ends: "Redis has the outbox's key"},
		},
		watch:   watch.New(),
		litter:  litter{dropped: service.NewSignal()},
		logger:  logger,
		damage:  rate.Sometimes{Interval: time.Minute},
		trouble: &service.Trouble{Logger: logger, Begins: "rows stay in the outbox", Ends: "the outbox is being delivered again"},
	}
	source := metrics.Source[Stats]{Package: "outbox", Name: cfg.Name, Stats: o.Stats, Describe: Stats.describe}
	if err := metrics.Register(o.svc, cfg.MeterProvider, source); err != nil {
		_ = o.svc.Close(service.Shutdown{}) // it has done nothing yet
		return nil, errs.Wrap(cache.ErrInvalid, err)
	}
	o.worker.home.ask(ctx)
	o.svc.Go(func() { o.worker.home.keepAsking(o.svc.Closing) })
	o.svc.Continue(func() { o.worker.deliverOwn(o.svc) })
	o.svc.Continue(func() { o.worker.collectLitter(o.svc) })
	o.svc.Go(func() { o.worker.sweep(o.svc.Closing) })
	return o, nil
}

// DDL returns the statements that make the table in an empty database, which is "postgres", "mysql"
// (MariaDB too) or "sqlite". It is for teams that run their own migrations. With
// the table in place, [Open] needs only SELECT, INSERT, UPDATE and DELETE.
func DDL(database string) (string, error) {
	statements, err := table.Schema.DDL(database)
	return statements, sqldb.Label(err, cache.ErrInvalid, cache.ErrUnavailable)
}

// Add has keys and tags invalidated if tx commits, as by their Loaders' Invalidate and
// InvalidateTags. They may be of any caches, and any number. tx must be open in the Outbox's
// database. Add only writes in it: it takes no other connection, and does not call Redis.
// After an error, which is cache.ErrInvalid, cache.ErrClosed or wraps the database's own, roll tx back.
//
// Instances follow within 100 ms of the commit, this one too. To read your own write, use
// [Outbox.Transact]. The delay is about two seconds if this process dies, or if tx does not come
// from database/sql and commits more than 30 seconds after Add.
func (o *Outbox) Add(ctx context.Context, tx shopcache.Tx, refs ...cache.Ref) error {
	own := watch.Unwrap(tx)
	if running := o.attemptOf(own); running != nil {
		return o.write(ctx, tx, running.holder, refs, running.note)
	}
	if !o.svc.Enter() {
		return cache.ErrClosed
	}
	defer o.svc.Leave()
	return o.write(ctx, tx, o.worker.id, refs, func(rows []table.Row) { o.worker.watch.Expect(own, rows[len(rows)-1].ID) })
}

// write tells wrote of the rows of each statement.
func (o *Outbox) write(ctx context.Context, tx shopcache.Tx, holder int64, refs []cache.Ref, wrote func([]table.Row)) error {
	if err := sqldb.CheckTx(tx); err != nil {
		return errs.Wrap(cache.ErrInvalid, err)
	}
	parcels, err := courier.Pack(refs)
	if err != nil {
		return err
	}
	rows := table.Split(parcels)
	for i := range rows {
		rows[i].ID, rows[i].Home = o.ids.Add(1), o.worker.home.number.Load()
	}
	for part := range slices.Chunk(rows, statementRows) {
		if err := o.worker.table.Insert(ctx, tx, holder, o.worker.now(), part); err != nil {
			return fmt.Errorf("writing to the outbox: %w", err)
		}
		wrote(part)
	}
	o.worker.counts.added.Add(int64(len(refs)))
	return nil
}

// Close lets running calls finish and delivers what this Outbox's transactions have committed,
// within five seconds in all. It returns cache.ErrPending if some of that stays in the table, for
// any other Outbox. Close it before the Loaders, or together with them in
// shopcache.Close. The client and the *sql.DB stay open. Later calls
// return cache.ErrClosed, and a second Close returns nil.
func (o *Outbox) Close() error {
	return o.svc.Close(service.Shutdown{Finish: func(ctx context.Context, _ int) error {
		if o.worker.counts.added.Load() == 0 {
			return nil
		}
		_, _ = o.worker.remove(ctx, o.worker.litter.take()) // they have been delivered
		_, err := o.worker.drain(ctx, pass{holder: o.worker.id, until: ctx})
		return pending(err)
	}})
}

// pending is the error for committed rows that stay in the table. A Loader's error says so already.
func pending(cause error) error {
	if errors.Is(cause, cache.ErrPending) {
		return cause
	}
	return errs.Wrap(cache.ErrPending, cause)
}
