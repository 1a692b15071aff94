package stock

import (
	"context"
	"iter"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/restore"
)

// Books is a database that a consumer fills from the journal.
type Books struct {
	// Consumer is the name under which Relay feeds it. It must have had every
	// event since the SKUs were created.
	Consumer string
	// Totals adds up, for each of up to 500 SKUs, the Changes of the events of one
	// shard whose Position is at most the given one. It may leave out a SKU with
	// none. It must see what the handler has committed.
	Totals func(ctx context.Context, shard int, position int64, skus []string) (map[string]Level, error)
}

// Difference is a SKU on which Redis and the database disagree.
type Difference struct {
	SKU string
	// Redis and Database are the levels at the same journal positions. They can be
	// equal if shards are off in opposite directions.
	Redis, Database Level
	// DeadLetters has the IDs of events that the database lacks for that reason.
	DeadLetters []string

	fixes []journal.Fix
}

// Reconcile compares the given SKUs, or all, with the database, and changes
// nothing. It can run during a sale: it notes each shard's levels with its journal
// position, waits for the consumer to get that far, and asks for the totals up to
// there. Give ctx a deadline, since the consumer may be stuck.
func (s *Store) Reconcile(ctx context.Context, books Books, skus ...string) (_ []Difference, err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return nil, err
	}
	defer leave(&err)
	differences, err := s.journal.Reconcile(ctx, innerBooks(books), skus...)
	return convert(differences, publicDifference), err
}

// Repair moves Redis's level of a SKU to the database's, by the Difference that
// Reconcile returned. Orders made since are not disturbed. Repairing the same
// difference again, here or from another instance, changes nothing.
//
// If dead letters explain the difference it returns ErrDeadLetters: the database
// is the side that is wrong, so replay them.
func (s *Store) Repair(ctx context.Context, difference Difference) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	return publicError(s.journal.Repair(ctx, innerDifference(difference)))
}

// Restore rebuilds the shards that are lost or closed, and reports whether this call
// rebuilt any. Call it at start-up before Create, since with no other instance running
// an empty Redis looks like a first start. Call it again when a call returns ErrLost.
// Any number of instances may call it at once; each returns when the store is whole.
// It takes at least three seconds, while handlers that had events of those shards finish.
//
// records yields the Record of every event that the database has, ordered by
// Position. It may be ranged over more than once, and must run its query anew each
// time. If nothing is lost only the first is read, except once after a restart of Redis
// or a failover that an instance did not survive: the records may then prove a loss.
//
// Restore adds the events and dead letters that are still in Redis, and the events that
// running instances have handed back, and delivers all those to the consumers again. If a
// lost change was repeated after an earlier restore, only the repeat is delivered.
// A change is gone only if it had not been relayed, and its instance has stopped or has
// since made some 150,000 more on that primary. A Create or a change of rules that is
// gone is taken from a surviving shard, if one knows of it. Send an Adjust that is gone
// again under its ID.
func (s *Store) Restore(ctx context.Context, records iter.Seq2[string, error]) (_ bool, err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return false, err
	}
	defer leave(&err)
	if records == nil {
		return false, fault.Invalid("the records are nil")
	}
	return restore.Run(ctx, s.finder, restore.Records(records))
}

// Reopen accepts what Redis has now, and opens the shards that are lost or closed. It
// does nothing if none are. Any number of instances may call it at once.
//
// Orders that Redis forgot stay forgotten, and their units go on sale again: take
// them off with Adjust. A SKU that no shard remembers is unknown, and Create stocks it
// anew. Events that were handed back are dropped, so with a journal use [Store.Restore].
func (s *Store) Reopen(ctx context.Context) (err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return err
	}
	defer leave(&err)
	return restore.Reopen(ctx, s.finder)
}
