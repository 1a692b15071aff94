package books

import (
	"context"
	"database/sql"
	"slices"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/restore"
)

const recordsPerPage = 10_000

// Identity is part of restore.Books.
func (b *Books) Identity(context.Context) (record.Identity, error) { return b.store, nil }

// Read is part of restore.Books.
func (b *Books) Read(ctx context.Context, lost []int, now int64) (past restore.Past, err error) {
	err = b.snapshot(ctx, func(ctx context.Context, tx *sql.Tx) error {
		past.Summaries, err = b.emptySummaries(ctx, tx)
		if err != nil || len(lost) == 0 {
			return err
		}
		if err := b.readSKUs(ctx, tx, past.Summaries, "", b.Name); err != nil {
			return err
		}
		for _, shard := range lost {
			if err := b.readBuyers(ctx, tx, past.Summaries[shard], "", b.Name, shard); err != nil {
				return err
			}
		}
		if err := b.readMoves(ctx, tx, past.Summaries); err != nil {
			return err
		}
		live, err := b.entries(ctx, tx, "SELECT record FROM "+orders.Name+" WHERE store = ? AND live_until > ?", b.Name, now)
		addOrders(past.Summaries, live)
		return err
	})
	if err == nil && len(lost) > 0 {
		past.DeadLetters, err = b.DeadLetters(ctx)
	}
	past.Records = func(yield func(string, error) bool) {
		if err := b.eachRecord(ctx, past.Summaries, lost, yield); err != nil {
			yield("", err)
		}
	}
	return past, err
}

// DeadLetters returns the events that were set aside.
func (b *Books) DeadLetters(ctx context.Context) (dead []record.Event, err error) {
	var entries []record.Entry
	err = retry(ctx, func(ctx context.Context) error {
		entries, err = b.entries(ctx, b.DB.Pool, "SELECT record FROM "+deadLetters.Name+" WHERE store = ?", b.Name)
		return err
	})
	for i := range entries {
		dead = append(dead, entries[i].Event)
	}
	return dead, err
}

// eachRecord yields the events that are not folded, by position. It holds no connection
// meanwhile, so a fold that began before the loss can take events that the summaries lack.
// It looks for that at the end.
func (b *Books) eachRecord(ctx context.Context, summaries map[int]*restore.Summary, lost []int, yield func(string, error) bool) error {
	for at := (bookmark{}); !at.ended; {
		var page []string
		from := at
		err := b.snapshot(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
			page, at, err = b.nextPage(ctx, tx, from)
			return err
		})
		if err != nil {
			return err
		}
		for _, raw := range page {
			if !yield(raw, nil) {
				return nil
			}
		}
	}

	var now map[int]*restore.Summary
	err := b.snapshot(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		now, err = b.emptySummaries(ctx, tx)
		return err
	})
	if err == nil && slices.ContainsFunc(lost, func(shard int) bool { return now[shard].Position != summaries[shard].Position }) {
		return errs.Wrap(fault.ErrUnavailable, errFolded)
	}
	return err
}

// A bookmark is the last event that was read. Shards can share a position.
type bookmark struct {
	position, shard int64
	ended           bool
}

func (b *Books) nextPage(ctx context.Context, tx *sql.Tx, at bookmark) (page []string, next bookmark, err error) {
	// A sale fills the table faster than PostgreSQL gathers its statistics. It then takes the
	// table for a small one, and would read and sort all of it for each page.
	if b.DB.Kind == sqldb.PostgreSQL {
		if _, err := tx.ExecContext(ctx, "SET LOCAL enable_sort = off"); err != nil {
			return nil, at, err
		}
	}
	query := "SELECT position, shard, record FROM " + events.Name +
		" WHERE store = ? AND position >= ? AND (position > ? OR shard > ?) ORDER BY position, shard LIMIT " + record.Digits(recordsPerPage)
	err = b.DB.Each(ctx, tx, query, []any{b.Name, at.position, at.position, at.shard}, func(row *sql.Rows) error {
		var raw string
		err := row.Scan(&next.position, &next.shard, &raw)
		page = append(page, raw)
		return err
	})
	next.ended = len(page) < recordsPerPage
	return page, next, err
}

// emptySummaries returns a Summary with only its position, for each shard.
func (b *Books) emptySummaries(ctx context.Context, tx *sql.Tx) (map[int]*restore.Summary, error) {
	all := map[int]*restore.Summary{}
	query := "SELECT shard, folded FROM " + shards.Name + " WHERE store = ? AND store_id = ?"
	err := b.DB.Each(ctx, tx, query, []any{b.Name, b.store.ID}, func(row *sql.Rows) error {
		var shard int
		s := &restore.Summary{SKUs: map[string]restore.SKUSummary{}}
		err := row.Scan(&shard, &s.Position)
		all[shard] = s
		return err
	})
	if err == nil && len(all) != b.store.Shards {
		return nil, errRemoved
	}
	return all, err
}

// readSKUs adds the store's SKUs that meet a condition. The first argument is the store.
func (b *Books) readSKUs(ctx context.Context, tx *sql.Tx, into map[int]*restore.Summary, and string, args ...any) error {
	query := "SELECT sku, shard, since, defined_by, available, held, sold FROM " + summaries.Name + " WHERE store = ?" + and
	return b.DB.Each(ctx, tx, query, args, func(row *sql.Rows) error {
		var sku string
		var shard int
		s := restore.SKUSummary{Bought: map[string]int64{}}
		if err := row.Scan(&sku, &shard, &s.Since, &s.Defined, &s.Level.Available, &s.Level.Held, &s.Level.Sold); err != nil {
			return err
		}
		if into[shard] == nil {
			return fault.ErrUnreadable
		}
		into[shard].SKUs[record.Escape(sku)] = s
		return nil
	})
}

// readBuyers adds a shard's counts that meet a condition, to SKUs that have been read.
// The first arguments are the store and the shard.
func (b *Books) readBuyers(ctx context.Context, tx *sql.Tx, into *restore.Summary, and string, args ...any) error {
	query := "SELECT sku, buyer, units FROM " + buyers.Name + " WHERE store = ? AND shard = ?" + and
	return b.DB.Each(ctx, tx, query, args, func(row *sql.Rows) error {
		var sku, buyer string
		var units int64
		if err := row.Scan(&sku, &buyer, &units); err != nil {
			return err
		}
		s, known := into.SKUs[record.Escape(sku)]
		if !known {
			return fault.ErrUnreadable
		}
		s.Bought[record.Escape(buyer)] = units
		return nil
	})
}

// readMoves adds the steps of all moves. One that is not folded yet comes twice, which does no harm.
func (b *Books) readMoves(ctx context.Context, tx *sql.Tx, into map[int]*restore.Summary) error {
	query := "SELECT record FROM " + requests.Name + " WHERE store = ? AND kind IN (?, ?, ?)"
	steps, err := b.entries(ctx, tx, query, b.Name, string(record.KindSent), string(record.KindReceived), string(record.KindDelivered))
	for _, e := range steps {
		into[e.Shard].Moves = append(into[e.Shard].Moves, e)
	}
	return err
}

func addOrders(into map[int]*restore.Summary, lastEvents []record.Entry) {
	for _, e := range lastEvents {
		into[e.Shard].Orders = append(into[e.Shard].Orders, e)
	}
}
