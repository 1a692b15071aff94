package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/outbox/internal/table"
	"github.com/shopcache/shopcache/cache/outbox/internal/watch"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	retryAfter = 200 * time.Millisecond
	// loaderAfter is the pause for rows whose Filter only another process can reach.
	loaderAfter = 5 * time.Second
	// maxCaches bounds the caches that are sent to at once, and those that a pass goes on without.
	maxCaches = 64
)

// worker carries rows from the table to Redis. It takes no lock on them: a row is removed
// only after it was delivered, so two workers or a crash at any point only repeat an invalidation.
type worker struct {
	id      int64 // the holder of the rows of Add, and of those that wait for a retry or a repeat
	table   table.Table
	courier *courier.Courier
	link    *link.Link
	home    *home
	watch   *watch.List
	logger  *slog.Logger
	trouble *service.Trouble
	litter  litter
	damage  rate.Sometimes
	counts  counts
}

// now goes by Redis's clock, which all instances share.
func (w *worker) now() int64 { return w.link.RedisTime(time.Now()) }

// deliverOwn runs until Close begins, which lets it finish its page.
func (w *worker) deliverOwn(svc *service.Service) {
	for w.watch.Await(svc.Closing) {
		began := time.Now()
		seen, err := w.drain(svc.Stopping, pass{holder: w.id, until: svc.Closing})
		if seen == 0 || err != nil { // a look is slow beside a large open transaction
			service.Sleep(svc.Closing, min(time.Since(began), time.Second))
		}
	}
}

// pass is one run through the rows of a holder.
type pass struct {
	holder int64
	until  context.Context // after which no page is begun
	own    bool            // this process will read what they are about
	unread bool            // they come from memory, and no look at the table will find them again
	taken  bool            // they are another's
}

// drain delivers the holder's rows that are due, a page at a time, and counts those that it has seen.
// It goes on without a cache that has failed, so that this holds up no other.
func (w *worker) drain(ctx context.Context, p pass) (seen int, failure error) {
	var failing []string
	for len(failing) < maxCaches && p.until.Err() == nil {
		rows, err := w.table.Due(ctx, p.holder, w.now(), failing)
		if err != nil {
			return seen, w.failed(ctx, fmt.Errorf("reading the outbox: %w", err))
		}
		seen += len(rows)
		result, err := w.deliver(ctx, rows, p)
		failure = cmp.Or(failure, err, result.failure)
		if err != nil || len(rows) < table.PageRows || p.taken && result.contested {
			return seen, failure
		}
		failing = append(failing, result.failing...)
	}
	return seen, cmp.Or(failure, p.until.Err())
}

// batch is the rows of a page that go to Redis as one.
type batch struct {
	courier.Parcel
	home   int64
	repeat bool
	ids    []int64
	refs   int
	err    error
}

// send gives each batch its result.
func (w *worker) send(ctx context.Context, rows []table.Row, own bool) []*batch {
	type kind struct {
		to     courier.Address
		home   int64
		repeat bool
	}
	var batches []*batch
	byKind := map[kind]*batch{}
	for _, row := range rows {
		k := kind{row.Address, row.Home, row.Sent}
		b := byKind[k]
		if b == nil {
			b = &batch{Parcel: courier.Parcel{Address: row.Address}, home: row.Home, repeat: row.Sent}
			byKind[k], batches = b, append(batches, b)
		}
		b.Merge(row.Parcel)
		b.ids, b.refs = append(b.ids, row.ID), b.refs+row.Refs()
	}
	send := w.courier.Send
	if own {
		send = w.courier.SendOwn
	}
	var sending errgroup.Group
	sending.SetLimit(maxCaches)
	for _, b := range batches {
		if b.Cache != "" {
			sending.Go(func() error {
				b.err = send(ctx, b.Parcel)
				return nil
			})
		}
	}
	_ = sending.Wait() // the errors are in the batches
	return batches
}

// outcome is what became of a page.
type outcome struct {
	failure   error    // the first
	failing   []string // the caches
	contested bool     // another worker was quicker with some rows
}

// deliver sends rows, and then removes or postpones each. Its error is the database's.
func (w *worker) deliver(ctx context.Context, rows []table.Row, p pass) (result outcome, err error) {
	if len(rows) == 0 {
		return result, nil
	}
	w.notice(ctx, rows)
	batches := w.send(ctx, rows, p.own)
	for _, b := range batches {
		w.counts.note(b, p)
		if b.err != nil {
			result.failure = cmp.Or(result.failure, w.failed(ctx, fmt.Errorf("the cache %s: %w", b.Cache, b.err)))
		}
		if b.err != nil && !errors.Is(b.err, courier.ErrNoLoader) {
			result.failing = append(result.failing, b.Cache)
		}
	}

	var done []int64
	for _, b := range batches {
		finished, err := w.keep(ctx, b, p)
		if err != nil {
			return result, w.failed(ctx, fmt.Errorf("updating the outbox: %w", err))
		}
		if finished {
			done = append(done, b.ids...)
		}
	}
	if !p.unread || !w.litter.drop(done) {
		result.contested, err = w.remove(ctx, done)
	}
	return result, err
}

// notice tells the watch of the rows, and the log of those that are damaged.
func (w *worker) notice(ctx context.Context, rows []table.Row) {
	found := make(map[int64]bool, len(rows))
	for _, row := range rows {
		found[row.ID] = true
		if row.Damaged && !row.Sent {
			w.counts.damaged.Add(1)
			w.damage.Do(func() {
				w.logger.ErrorContext(ctx, "a row of the outbox is unreadable; its cache is cleared, if it names one", "id", row.ID, "cache", row.Cache)
			})
		}
	}
	w.watch.Found(found)
}

// keep sets the time of a batch's next attempt or of its repeat, or reports that it needs neither.
func (w *worker) keep(ctx context.Context, b *batch, p pass) (finished bool, err error) {
	again := w.courier.Again(b.Address)
	// Rows that are taken from their home have been set aside for long enough.
	foreign := p.taken && p.holder != b.home && w.home.differs(ctx, b.home)
	holder := w.id
	if foreign {
		holder = table.Nobody
	}
	switch {
	case errors.Is(b.err, courier.ErrNoLoader):
		return false, w.table.Postpone(ctx, b.ids, table.Nobody, w.now()+loaderAfter.Milliseconds())
	case b.err != nil:
		defer w.watch.Alarm(retryAfter)
		return false, w.table.Postpone(ctx, b.ids, holder, w.now()+retryAfter.Milliseconds())
	case again > 0 && !b.repeat:
		defer w.watch.Alarm(again)
		return false, w.table.KeepSent(ctx, b.ids, holder, w.now()+again.Milliseconds()+1)
	case foreign:
		return false, w.table.KeepSent(ctx, b.ids, b.home, w.now()+keepAside.Milliseconds())
	}
	return true, nil
}

// failed counts and logs an error, and returns it.
func (w *worker) failed(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		w.counts.failures.Add(1)
	}
	w.trouble.Note(ctx, err)
	return err
}
