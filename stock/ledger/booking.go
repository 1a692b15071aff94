package ledger

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/journal"
)

func (l *Ledger) relay(ctx context.Context) {
	err := l.store.Relay(ctx, Consumer, l.handle)
	if ctx.Err() == nil && !errors.Is(err, stock.ErrClosed) {
		l.logger.ErrorContext(ctx, "the ledger books no more events", "error", err)
	}
}

// handle is the relay's handler. It gives up on an event only once the database has
// stored it as a dead letter, so a database that is down makes none.
func (l *Ledger) handle(ctx context.Context, events []stock.Event) error {
	err := l.book(ctx, events)
	if id, named := journal.IsBadEvent(err); named {
		i := slices.IndexFunc(events, func(e stock.Event) bool { return e.ID == id })
		if i < 0 {
			return err
		}
		return l.setAside(ctx, events[i], err)
	}
	if !sqldb.Refused(err) {
		return err
	}
	if len(events) == 1 {
		return l.setAside(ctx, events[0], stock.BadEvent(events[0], err))
	}
	// The database does not say which event it refused, so halve the batch until one is left.
	half := len(events) / 2
	if err := l.handle(ctx, events[:half]); err != nil {
		return err
	}
	return l.handle(ctx, events[half:])
}

var errBookedMeanwhile = errors.New("an event that OnEvents gave up on is booked already")

// setAside returns bad, for the relay, if the event is a dead letter in the database too.
func (l *Ledger) setAside(ctx context.Context, event stock.Event, bad error) error {
	aside, err := l.books.SetAside(ctx, event)
	switch {
	case err != nil:
		return err
	case !aside:
		return errBookedMeanwhile
	}
	return bad
}

func (l *Ledger) book(ctx context.Context, events []stock.Event) error {
	var also func(*sql.Tx, []stock.Event) error
	if l.cfg.OnEvents != nil {
		also = func(tx *sql.Tx, due []stock.Event) error { return l.cfg.OnEvents(ctx, tx, copyEvents(due)) }
	}
	booked, err := l.books.Book(ctx, events, also)
	if err == nil {
		l.counts.booked.Add(int64(booked))
		l.counts.repeated.Add(int64(len(events) - booked))
	}
	return err
}

// copyEvents leaves OnEvents free to change what it gets, though the transaction may run again.
func copyEvents(events []stock.Event) []stock.Event {
	events = slices.Clone(events)
	for i := range events {
		e := &events[i]
		e.Lines, e.Changes = slices.Clone(e.Lines), slices.Clone(e.Changes)
	}
	return events
}
