package ledger

import (
	"context"
	"errors"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
	"github.com/shopcache/shopcache/stock/internal/verdict"
	"github.com/shopcache/shopcache/stock/ledger/internal/books"
)

// archiveQueries is the most connections that calls about the past take from the shop's pool.
const archiveQueries = 8

var errArchiveSlow = errors.New("the ledger has not caught up, or its database gives no answer")

// archive is the shard.Archive of a Ledger's Store.
type archive struct {
	books   *books.Books
	court   *verdict.Court
	turns   chan struct{}
	closing context.Context // ends when the Store closes
}

func newArchive(closing context.Context, b *books.Books, court *verdict.Court) archive {
	return archive{books: b, court: court, closing: closing, turns: make(chan struct{}, archiveQueries)}
}

// Order is part of shard.Archive.
func (a archive) Order(ctx context.Context, sh *shard.Shard, name, returnID string) (last, returned *record.Entry, err error) {
	buyer, orderID, _ := strings.Cut(name, ":")
	err = a.read(ctx, sh, func(ctx context.Context) (err error) {
		last, returned, err = a.books.Order(ctx, record.Unescape(buyer), record.Unescape(orderID), returnID)
		return err
	})
	return last, returned, err
}

// Request is part of shard.Archive.
func (a archive) Request(ctx context.Context, sh *shard.Shard, kind record.Kind, sku, id string) (e *record.Entry, err error) {
	err = a.read(ctx, sh, func(ctx context.Context) (err error) {
		e, err = a.books.Request(ctx, kind, sku, id)
		return err
	})
	return e, err
}

// ProvesLoss is part of shard.Archive. The database is read first, since Redis only moves on.
func (a archive) ProvesLoss(ctx context.Context, sh *shard.Shard) (bool, error) {
	booked, err := a.books.Booked(ctx, sh.Set.ID, sh.Index)
	if err != nil {
		return false, err
	}
	reply, err := sh.Reads.Urgent().Do(ctx, shard.Plain("GET", sh.Keys.State))
	state, _ := record.ParseShard(shard.Text(reply))
	switch {
	case err != nil || state.Status != record.StatusOpen:
		return false, err
	case state.Position < booked:
		return true, nil
	}
	proven, err := a.court.ProvesLoss(ctx, sh)
	return proven, books.Label(ctx, err)
}

// read runs a query once the books have all that the shard has journaled so far. Redis
// forgets by its clock alone, so after an outage of the database an order can be in neither.
func (a archive) read(caller context.Context, sh *shard.Shard, query func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(caller, shard.ArchiveTimeouts*sh.Config.RedisTimeout)
	defer cancel()
	defer context.AfterFunc(a.closing, cancel)()

	err := a.whenBooked(ctx, sh, query)
	switch {
	case err == nil:
		return nil
	case caller.Err() != nil:
		return fault.Ended(caller)
	case a.closing.Err() != nil:
		return fault.ErrClosed
	case ctx.Err() != nil:
		return errs.Wrap(fault.ErrUnavailable, errArchiveSlow)
	}
	return fault.TookNothing(err)
}

func (a archive) whenBooked(ctx context.Context, sh *shard.Shard, query func(context.Context) error) error {
	state, err := sh.State(ctx)
	if err != nil {
		return err
	}
	if err := journal.AwaitDelivery(ctx, sh, Consumer, state); err != nil {
		return err
	}
	select {
	case a.turns <- struct{}{}:
		defer func() { <-a.turns }()
		return query(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}
