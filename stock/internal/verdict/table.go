package verdict

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
)

const (
	pageRows = 500
	// statementTimeout bounds one step in the database, with its wait for a connection.
	statementTimeout = 5 * time.Second

	expiredCheck   = "shopcache_hold_has_expired"
	cancelledCheck = "shopcache_hold_was_cancelled"
)

// Table holds the verdicts whose outcome is not booked yet.
//
// A caller's transaction can only run statements, and cannot read. So ConfirmTx sets
// claimed on whichever row has its key, and the checks make that fail unless it says sold.
var Table = sqldb.Table{
	Name: "shopcache_verdicts",
	Key:  []string{"id"},
	Columns: []sqldb.Column{
		sqldb.Name("id", 64), sqldb.Name("store", 256), sqldb.Name("store_id", 64),
		sqldb.Name("buyer", 256), sqldb.Name("order_id", 256),
		sqldb.Name("verdict", 16), sqldb.Int("claimed"), sqldb.Int("carried"), sqldb.Blob("hold"),
	},
	Indexes: []sqldb.Index{{Name: "work", Columns: []string{"store_id", "carried", "id"}}},
	Checks: []sqldb.Check{
		{Name: expiredCheck, Condition: "claimed = 0 OR verdict <> 'expired'"},
		{Name: cancelledCheck, Condition: "claimed = 0 OR verdict <> 'cancelled'"},
	},
}

// The values of the column carried.
const (
	fresh   = 0
	carried = 1
)

// table is one store's rows. They go by its ID, since a store that was removed can have a successor with its name.
type table struct {
	db             sqldb.DB
	located        sqldb.Table // for the caller's transaction
	store, storeID string
}

// id names a hold. Its position tells it from a later one with the same name.
func (t table) id(p order.Pinned) string {
	sum := sha256.Sum256([]byte(t.storeID + " " + record.Digits(p.Hold.Position) + " " + p.Name))
	return hex.EncodeToString(sum[:16])
}

func (t table) ids(verdicts []order.Verdict) []any {
	ids := make([]any, len(verdicts))
	for i, v := range verdicts {
		ids[i] = t.id(v.Pinned)
	}
	return ids
}

func (t table) row(v order.Verdict) []any {
	buyer, orderID, _ := strings.Cut(v.Name, ":")
	claimed := 0
	if v.State == record.Sold {
		claimed = 1
	}
	return []any{t.id(v.Pinned), t.store, t.storeID, record.Unescape(buyer), record.Unescape(orderID), string(v.State), claimed, fresh, []byte(v.Hold.String())}
}

// claim writes "sold" in the caller's transaction. If the opposite stands, it returns
// ErrExpired or ErrCancelled.
func (t table) claim(ctx context.Context, tx sqldb.Execer, p order.Pinned) error {
	row := t.row(order.Verdict{Pinned: p, State: record.Sold})
	err := t.db.Insert(ctx, tx, t.located, [][]any{row}, t.db.Upsert(Table, "claimed = 1"))
	switch {
	case err == nil:
		return nil
	case sqldb.Refused(err) && strings.Contains(err.Error(), expiredCheck):
		return fault.ErrExpired
	case sqldb.Refused(err) && strings.Contains(err.Error(), cancelledCheck):
		return fault.ErrCancelled
	}
	return fmt.Errorf("stock: writing the verdict: %w", err)
}

// withdraw undoes claim, in the same transaction.
func (t table) withdraw(ctx context.Context, tx sqldb.Execer, p order.Pinned) error {
	_, err := t.db.Exec(ctx, tx, "DELETE FROM "+t.located.Name+" WHERE id = ?", t.id(p))
	return err
}

// eachPage hands visit the committed verdicts that are fresh, or carried. It goes on after
// visit has failed, so that a shard which is down does not hold up the others' rows.
func (t table) eachPage(ctx context.Context, which int, visit func([]order.Verdict) error) error {
	var failure error
	for after := ""; ; {
		page, last, err := t.page(ctx, which, after)
		if err != nil || last == "" {
			return errors.Join(failure, err)
		}
		if err := visit(page); err != nil {
			failure = err
		}
		if len(page) < pageRows {
			return failure
		}
		after = last
	}
}

func (t table) page(ctx context.Context, which int, after string) (page []order.Verdict, last string, err error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	query := "SELECT id, buyer, order_id, verdict, hold FROM " + Table.Name +
		" WHERE store_id = ? AND carried = ? AND id > ? ORDER BY id LIMIT " + record.Digits(pageRows)
	err = sqldb.Retry(ctx, func() error {
		page, last = nil, ""
		return t.db.Each(ctx, t.db.Pool, query, []any{t.storeID, which, after}, func(row *sql.Rows) error {
			var buyer, orderID, state, hold string
			if err := row.Scan(&last, &buyer, &orderID, &state, &hold); err != nil {
				return err
			}
			words := record.Fields{Rest: hold}
			p := order.Pinned{Name: record.OrderName(buyer, orderID), Hold: words.Order()}
			page = append(page, order.Verdict{Pinned: p, State: record.State(state)})
			return words.Check("a verdict")
		})
	})
	return page, last, err
}

// oppose inserts each verdict whose key has no row, committed or not.
func (t table) oppose(ctx context.Context, verdicts []order.Verdict) error {
	return t.withoutWaiting(ctx, verdicts, func(ctx context.Context, tx *sql.Tx, some []order.Verdict) error {
		rows := make([][]any, len(some))
		for i, v := range some {
			rows[i] = t.row(v)
		}
		return t.db.Insert(ctx, tx, Table, rows, t.db.KeepExisting(Table))
	})
}

func (t table) markCarried(ctx context.Context, verdicts []order.Verdict) error {
	return t.change(ctx, "UPDATE "+t.byKey()+" SET carried = "+record.Digits(carried), verdicts)
}

func (t table) remove(ctx context.Context, verdicts []order.Verdict) error {
	if t.db.Kind == sqldb.MySQL { // only this form of its DELETE takes a hint
		return t.change(ctx, "DELETE "+Table.Name+" FROM "+t.byKey(), verdicts)
	}
	return t.change(ctx, "DELETE FROM "+Table.Name, verdicts)
}

func (t table) change(ctx context.Context, statement string, verdicts []order.Verdict) error {
	return t.withoutWaiting(ctx, verdicts, func(ctx context.Context, tx *sql.Tx, some []order.Verdict) error {
		ids := sqldb.List(len(some))
		if t.db.Kind == sqldb.PostgreSQL {
			// Instances often change the same rows at once, and the server logs each lock timeout as an error.
			ids = "(SELECT id FROM " + Table.Name + " WHERE id IN " + ids + " FOR UPDATE SKIP LOCKED)"
		}
		_, err := t.db.Exec(ctx, tx, statement+" WHERE id IN "+ids, t.ids(some)...)
		return err
	})
}

// byKey names the table. MySQL would rather scan a small one, and then wait for every row that it meets.
func (t table) byKey() string {
	if t.db.Kind == sqldb.MySQL {
		return Table.Name + " FORCE INDEX (PRIMARY)"
	}
	return Table.Name
}

// withoutWaiting runs write on the verdicts whose keys no open transaction has, and leaves
// the others for a later pass. Waiting would hold up all the rest, and a connection of the
// shop's, for as long as that transaction takes. It finds those keys by halving.
func (t table) withoutWaiting(ctx context.Context, verdicts []order.Verdict, write func(context.Context, *sql.Tx, []order.Verdict) error) error {
	if len(verdicts) == 0 {
		return nil
	}
	step, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	options := &sql.TxOptions{Isolation: sql.LevelReadCommitted} // it locks no gaps, and fails no serializable caller
	if t.db.Kind == sqldb.SQLite {
		options = nil
	}
	err := t.db.Transact(step, options, func(tx *sql.Tx) error {
		if err := t.refuseToWait(step, tx, verdicts); err != nil {
			return err
		}
		return write(step, tx, verdicts)
	})
	switch {
	case !sqldb.Locked(err):
		return err
	case len(verdicts) == 1:
		return nil
	}
	half := len(verdicts) / 2
	if err := t.withoutWaiting(ctx, verdicts[:half], write); err != nil {
		return err
	}
	return t.withoutWaiting(ctx, verdicts[half:], write)
}

// refuseToWait makes the transaction fail if another has one of the keys. SQLite has one
// writer at a time, so there every write waits for an open transaction anyway.
func (t table) refuseToWait(ctx context.Context, tx *sql.Tx, verdicts []order.Verdict) error {
	switch t.db.Kind {
	case sqldb.PostgreSQL:
		_, err := t.db.Exec(ctx, tx, "SET LOCAL lock_timeout = '1ms'")
		return err
	case sqldb.MySQL:
		query := "SELECT id FROM " + t.byKey() + " WHERE id IN " + sqldb.List(len(verdicts)) + " FOR UPDATE NOWAIT"
		return t.db.Each(ctx, tx, query, t.ids(verdicts), func(*sql.Rows) error { return nil })
	default:
		return nil
	}
}
