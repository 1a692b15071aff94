package books

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// A standing says what the books have of an event.
type standing int

const (
	absent standing = iota
	booked
	setAside
)

// Book books those events that are not booked yet, all or none, and returns how many that was.
// The events are of one shard, in order. also gets them inside the transaction, if there
// are any. Its error, and the database's, are returned as they are.
func (b *Books) Book(ctx context.Context, batch []stock.Event, also func(*sql.Tx, []stock.Event) error) (int, error) {
	var due []stock.Event
	err := b.DB.Transact(ctx, nil, func(tx *sql.Tx) error {
		standings, err := b.admit(ctx, tx, batch)
		if err != nil {
			return err
		}
		due = make([]stock.Event, 0, len(batch))
		var revived []int64
		for i, e := range batch {
			if standings[i] != booked {
				due = append(due, e)
			}
			if standings[i] == setAside {
				revived = append(revived, e.Position)
			}
		}
		if len(due) == 0 {
			return nil
		}
		for _, position := range revived {
			query := "DELETE FROM " + deadLetters.Name + " WHERE store = ? AND shard = ? AND position = ?"
			if _, err := b.DB.Exec(ctx, tx, query, b.Name, batch[0].Shard, position); err != nil {
				return err
			}
		}
		if err := b.addChanges(ctx, tx, due); err != nil || also == nil {
			return err
		}
		return also(tx, due)
	})
	if err != nil {
		return 0, err
	}
	return len(due), nil
}

// SetAside keeps an event for a restore, but leaves it for a later Book to book. It reports
// false if the event is booked, which another instance may have done meanwhile.
func (b *Books) SetAside(ctx context.Context, e stock.Event) (aside bool, err error) {
	err = b.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		standings, err := b.admit(ctx, tx, []stock.Event{e})
		if err != nil {
			return err
		}
		aside = standings[0] != booked
		if standings[0] != absent {
			return nil
		}
		return b.DB.Insert(ctx, tx, deadLetters, [][]any{{b.Name, e.Shard, e.Position, []byte(e.Record)}}, "")
	})
	return aside, err
}

// admit locks the batch's shard, stores the events that are absent, and returns how each stood.
//
// Two instances can have the same batch, when one has lost its lease or the reply to its
// commit. The second waits for the lock, and then finds what the first has done.
func (b *Books) admit(ctx context.Context, tx *sql.Tx, batch []stock.Event) ([]standing, error) {
	shard, first, last := batch[0].Shard, batch[0].Position, batch[len(batch)-1].Position
	var highest, folded int64
	err := b.lock(ctx, tx, shards, "booked, folded", "store = ? AND shard = ? AND store_id = ?", []any{b.Name, shard, b.store.ID}, &highest, &folded)
	if err != nil {
		return nil, err
	}
	var known map[int64]standing
	if first <= highest {
		known, err = b.standings(ctx, tx, shard, first, min(last, highest))
		if err != nil {
			return nil, err
		}
	}

	standings := make([]standing, len(batch))
	fresh := make([]*stock.Event, 0, len(batch))
	for i := range batch {
		e := &batch[i]
		standings[i] = known[e.Position]
		switch {
		case standings[i] != absent:
		case e.Position <= folded:
			standings[i] = booked
		default:
			fresh = append(fresh, e)
		}
	}
	if err := b.insertEvents(ctx, tx, fresh); err != nil || last <= highest {
		return standings, err
	}
	_, err = b.DB.Exec(ctx, tx, "UPDATE "+shards.Name+" SET booked = ? WHERE store = ? AND shard = ?", last, b.Name, shard)
	return standings, err
}

func (b *Books) insertEvents(ctx context.Context, tx *sql.Tx, fresh []*stock.Event) error {
	rows := make([][]any, len(fresh))
	for i, e := range fresh {
		rows[i] = []any{b.Name, e.Position, e.Shard, string(e.Kind), e.Buyer, e.OrderID, []byte(e.Record)}
	}
	if err := b.DB.Insert(ctx, tx, events, rows, ""); err != nil {
		return err
	}
	return b.insertRequests(ctx, tx, fresh)
}

// standings looks up a shard's events between two positions, which are included.
func (b *Books) standings(ctx context.Context, tx *sql.Tx, shard int, first, last int64) (map[int64]standing, error) {
	known := map[int64]standing{}
	read := func(table string, as standing) error {
		query := "SELECT position FROM " + table + " WHERE store = ? AND shard = ? AND position BETWEEN ? AND ?"
		return b.DB.Each(ctx, tx, query, []any{b.Name, shard, first, last}, func(row *sql.Rows) error {
			var position int64
			err := row.Scan(&position)
			known[position] = as
			return err
		})
	}
	if err := read(events.Name, booked); err != nil {
		return nil, err
	}
	return known, read(deadLetters.Name, setAside)
}

// addChanges writes one row for each SKU, however many of the events changed it.
func (b *Books) addChanges(ctx context.Context, tx *sql.Tx, batch []stock.Event) error {
	sums := map[string]record.Level{}
	for i := range batch {
		for _, change := range batch[i].Changes {
			sums[change.SKU] = sums[change.SKU].Plus(record.Level(change.Level))
		}
	}
	var rows [][]any
	for _, sku := range slices.Sorted(maps.Keys(sums)) {
		rows = append(rows, []any{b.Name, sku, batch[0].Shard, sums[sku].Available, sums[sku].Held, sums[sku].Sold})
	}
	add := func(column string) string {
		return column + " = " + levels.Stored(column) + " + " + b.DB.Proposed(column)
	}
	return b.DB.Insert(ctx, tx, levels, rows, b.DB.Upsert(levels, add("available"), add("held"), add("sold")))
}
