package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/sweep"
	"github.com/shopcache/shopcache/stock/ledger/internal/books"
)

// start joins the books to Redis, and begins the background work. If Redis gives no
// answer, the Store refuses every call until a later attempt has succeeded.
func (l *Ledger) start(ctx context.Context) error {
	err := l.join(ctx)
	switch {
	case err == nil:
		l.work()
	case errors.Is(err, stock.ErrUnavailable) && ctx.Err() == nil:
		l.finder.Bar(err)
		l.background(l.keepJoining)
	default:
		return err
	}
	return nil
}

func (l *Ledger) keepJoining(ctx context.Context) {
	trouble := l.trouble("joining the ledger to Redis")
	for failures := 1; service.Sleep(ctx, service.Backoff(failures)/2); failures++ {
		err := l.join(l.finder.PastBar(ctx))
		trouble.Note(ctx, err)
		if ctx.Err() != nil {
			return
		}
		l.finder.Bar(err)
		if err == nil {
			l.work()
			return
		}
	}
}

// join does all that must come before the Store's first call. It can be repeated.
func (l *Ledger) join(ctx context.Context) error {
	if err := l.bind(ctx); err != nil {
		return fault.TookNothing(err)
	}
	if err := l.restore(ctx); err != nil {
		return fault.TookNothing(err)
	}
	if err := l.acceptImport(ctx); err != nil {
		return fault.TookNothing(err)
	}
	return fault.TookNothing(l.store.AddConsumer(ctx, Consumer))
}

// acceptImport refuses imported books if the shop's own Relay went on after the Import, as that of
// an old instance does during a deploy. Redis will not deliver those events again.
//
// The Consumer is registered first, so no more events are trimmed. The first release is shut out
// before the check, or its Relay could go on taking them under that name. So the next Import is enough.
func (l *Ledger) acceptImport(ctx context.Context) error {
	store, stage, err := l.books.Load(ctx)
	if err != nil || stage != books.Imported {
		return err
	}
	shards := l.finder.Found().All
	for _, sh := range shards {
		if _, err := journal.SetConsumer(ctx, sh, Consumer, true); err != nil { // what it has missed was imported
			return err
		}
		if err := sweep.ShutOutV1(ctx, sh); err != nil {
			return err
		}
	}
	// The shop may have deleted older records on purpose, with their SKU.
	kept := time.Now().Add(-l.finder.Config.Retention).UnixMicro()
	for _, sh := range shards {
		passed, err := journal.Passed(ctx, sh, Consumer)
		if err != nil {
			return err
		}
		booked, err := l.books.Booked(ctx, store.ID, sh.Index)
		if err != nil {
			return err
		}
		if passed > max(booked, kept) {
			return fault.Invalid("a Relay of %s has had events that were not imported; stop it, replay its dead letters, and call Import again", l.books.Name)
		}
	}
	return l.books.Advance(ctx, books.Imported, books.Complete)
}

// bind ties new books to the store, which it creates if need be. Books that missed the
// store's first events would restore too many units, so it refuses those.
func (l *Ledger) bind(ctx context.Context) error {
	importing, stage, err := l.books.Load(ctx)
	if err != nil || stage != books.Importing {
		return err
	}
	if importing.ID != "" {
		return fault.Invalid("the Import of %s has not finished; call it again", l.books.Name)
	}
	set, err := l.finder.Attach(ctx, true)
	if err != nil {
		return err
	}
	for _, sh := range set.All {
		missed, err := journal.Missed(ctx, sh, Consumer)
		if err != nil {
			return err
		}
		if missed {
			return l.refuseUnlessBound(ctx)
		}
	}
	return l.books.Bind(ctx, set.Identity, books.Complete)
}

// refuseUnlessBound allows for another instance that has opened the books, and booked
// the first events, since this one looked.
func (l *Ledger) refuseUnlessBound(ctx context.Context) error {
	_, stage, err := l.books.Load(ctx)
	if err != nil || stage != books.Importing {
		return err
	}
	return fault.Invalid("the store %s has had events that this database lacks; use its own database, or call Import first", l.books.Name)
}

// work begins all that needs the books to be joined.
func (l *Ledger) work() {
	l.joined.Store(true)
	l.court.Start()
	for _, loop := range []func(context.Context){l.relay, l.keepWhole, l.keepCompact, l.keepReconciled, l.followLag} {
		l.background(loop)
	}
}

// background runs a loop that ends with the Store, which Remove can close too.
func (l *Ledger) background(loop func(context.Context)) {
	l.svc.Go(func() {
		ctx, leave, admitted := l.finder.Service.EnterLong(l.svc.Stopping)
		if admitted {
			defer leave()
			loop(ctx)
		}
	})
}
