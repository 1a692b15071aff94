package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	_ "github.com/go-sql-driver/mysql" // registers the "mysql" driver
	_ "github.com/jackc/pgx/v5/stdlib" // registers the "pgx" driver
	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

const (
	sqlOrders      = 5_000
	sqlConnections = 4
	liveOrders     = 20_000
	oldOrders      = 20_000

	restoreSeconds harness.Metric = "s"
)

func ledgerRows() []harness.Row {
	s := plainSale
	return []harness.Row{{
		Name:      "ledger: orders of one SKU booked in PostgreSQL",
		Note:      "PostgreSQL has its default settings, so each commit waits for the disk.",
		Metric:    harness.Rate,
		MaxRounds: 3,
		Sides: []harness.Side{
			s.side("shopcache", openStore, timeBooking, harness.Bound{}),
			{Name: "one UPDATE and one INSERT for each order", Run: timeRowByRow, Target: harness.AtLeast(10)},
		},
	}, {
		Name:      "ledger: restore of 20,000 recent orders after a wipe",
		Note:      "Three seconds of a restore are a fixed wait. Old orders are those past Retention.",
		Against:   harness.Itself,
		Metric:    restoreSeconds,
		Limits:    map[harness.Metric]harness.Bound{restoreSeconds: harness.AtMost(10)},
		MaxRounds: 1,
		Sides: []harness.Side{
			{Name: "200,000 old orders", Run: timeRestore(10 * oldOrders)},
			{Name: "20,000 old orders", Run: timeRestore(oldOrders), Target: harness.AtMost(1.2)},
		},
	}}
}

// startPostgreSQL returns an empty database that lasts for the turn.
func startPostgreSQL(t *harness.Turn) (*sql.DB, error) {
	server, err := dbserver.PostgreSQL(t.Context())
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() error {
		server.Close()
		return nil
	})
	db, err := sql.Open(server.Driver, server.DSN(dbserver.User, dbserver.Database))
	if err != nil {
		return nil, err
	}
	t.Cleanup(db.Close)
	db.SetMaxOpenConns(sqlConnections)
	db.SetMaxIdleConns(sqlConnections)
	return db, nil
}

func openLedger(t *harness.Turn, db *sql.DB, retention time.Duration) (*ledger.Ledger, error) {
	client, err := newRueidis(t)
	if err != nil {
		return nil, err
	}
	l, err := ledger.Open(t.Context(), client, db, ledger.Config{Stock: stock.Config{Name: "bench", Retention: retention, RedisTimeout: patience}})
	if err == nil {
		t.Cleanup(l.Close)
	}
	return l, err
}

// timeBooking opens a Ledger on a full journal.
func timeBooking(t *harness.Turn, s sale, shop seller) (harness.Figures, error) {
	db, err := startPostgreSQL(t)
	if err != nil {
		return nil, err
	}
	orders := t.Size(sampleOrders)
	if err := t.Each(orders, s.goroutines, shop.buy); err != nil {
		return nil, err
	}
	l, err := openLedger(t, db, 0)
	if err != nil {
		return nil, err
	}
	figures, err := t.Measure(func() (int, error) {
		early := min(int(l.Stats().Booked), orders-1)
		return orders - early, waitUntil("all is booked", func() (bool, error) { return l.Stats().Booked > int64(orders), nil })
	})
	if err != nil {
		return nil, err
	}
	level, err := l.Level(t.Context(), s.skuNames(t)[0])
	return figures, errors.Join(err, expect("units booked", level.Sold, orders))
}

func timeRowByRow(t *harness.Turn) (harness.Figures, error) {
	db, err := startPostgreSQL(t)
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(t.Context(), `
		CREATE TABLE levels (sku TEXT PRIMARY KEY, sold BIGINT NOT NULL);
		CREATE TABLE orders (buyer TEXT, id TEXT, sku TEXT NOT NULL, units BIGINT NOT NULL, PRIMARY KEY (buyer, id));
		INSERT INTO levels VALUES ('cake', 0)`)
	if err != nil {
		return nil, err
	}
	orders := t.Size(sqlOrders)
	figures, err := t.Measure(func() (int, error) {
		return orders, t.Each(orders, sqlConnections, func(n int) error { return bookOne(context.Background(), db, shortID(n)) })
	})
	if err != nil {
		return nil, err
	}
	var sold int64
	err = db.QueryRowContext(t.Context(), "SELECT sold FROM levels").Scan(&sold)
	return figures, errors.Join(err, expect("units booked", sold, orders))
}

// bookOne locks the SKU's row last, so that it holds the lock as briefly as it can.
func bookOne(ctx context.Context, db *sql.DB, id string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES ($1, $1, 'cake', 1)", id); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "UPDATE levels SET sold = sold + 1 WHERE sku = 'cake'"); err != nil {
		return err
	}
	return tx.Commit()
}

func timeRestore(history int) func(*harness.Turn) (harness.Figures, error) {
	return func(t *harness.Turn) (harness.Figures, error) {
		db, err := startPostgreSQL(t)
		if err != nil {
			return nil, err
		}
		old, live := t.Size(history), t.Size(liveOrders)
		if err := sellThroughLedger(t, db, 100*time.Millisecond, old, func(s ledger.Stats) bool { return s.Compacted > int64(old) }); err != nil {
			return nil, err
		}
		if err := sellThroughLedger(t, db, time.Hour, live, func(s ledger.Stats) bool { return s.Booked >= int64(live) }); err != nil {
			return nil, err
		}
		if err := t.FlushRedis(); err != nil {
			return nil, err
		}

		began := time.Now()
		l, err := openLedger(t, db, time.Hour)
		if err != nil {
			return nil, err
		}
		figures := harness.Figures{restoreSeconds: time.Since(began).Seconds()}
		level, err := l.Store().Level(t.Context(), "cake")
		return figures, errors.Join(err, expect("units restored", level.Sold, old+live))
	}
}

// sellThroughLedger makes orders that Redis remembers for a time, and closes the Ledger once it is done with them.
func sellThroughLedger(t *harness.Turn, db *sql.DB, retention time.Duration, orders int, done func(ledger.Stats) bool) error {
	l, err := openLedger(t, db, retention)
	if err != nil {
		return err
	}
	if err := l.Store().Create(t.Context(), stock.Item{SKU: "cake", Units: plentyOfUnits}); err != nil {
		return err
	}
	id := retention.String()
	err = t.Each(orders, stockGoroutines, func(n int) error {
		_, err := l.Store().Deduct(context.Background(), stock.Order{ID: id, Buyer: shortID(n), Lines: []stock.Line{{SKU: "cake", Units: 1}}})
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(waitUntil("the ledger has caught up", func() (bool, error) { return done(l.Stats()), nil }), l.Close())
}
