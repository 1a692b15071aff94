package main

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the "pgx" driver
	"github.com/redis/rueidis"
	_ "modernc.org/sqlite" // registers the "sqlite" driver

	"github.com/shopcache/shopcache/internal/testkit/dbserver"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// books is the SQL database that the ledger keeps the stock in. No fault touches it, but
// processes are paused and killed in the middle of their transactions.
//
// Beside the ledger's tables it has the shop's own, whose rows are ops. That has no key,
// so an event that is booked twice shows. It also has the outbox, and the rows behind its cache.
type books struct{ Driver, DSN string }

// startBooks starts PostgreSQL if it is installed, and otherwise makes a SQLite file.
func (r *run) startBooks() (books, error) {
	server, err := dbserver.PostgreSQL(context.Background(), "--fsync=off")
	if err == nil {
		r.cleanups = append(r.cleanups, server.Close)
		r.database = "PostgreSQL"
		return books{server.Driver, server.DSN(dbserver.User, dbserver.Database)}, nil
	}
	if !errors.Is(err, proctest.ErrNotInstalled) {
		return books{}, err
	}
	dir, err := os.MkdirTemp("", "faults-")
	if err != nil {
		return books{}, err
	}
	r.cleanups = append(r.cleanups, func() { _ = os.RemoveAll(dir) })
	r.database = "SQLite"
	const options = "?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"
	return books{"sqlite", "file:" + url.PathEscape(filepath.Join(dir, "books.db")) + options}, nil
}

func (b books) connect() (*sql.DB, error) {
	const connections = 8
	db, err := sql.Open(b.Driver, b.DSN)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

func (b books) createTables() error {
	db, err := b.connect()
	if err != nil {
		return err
	}
	_, err = db.ExecContext(context.Background(), "CREATE TABLE ops (op TEXT NOT NULL); CREATE TABLE versions (id INT PRIMARY KEY, version BIGINT NOT NULL)")
	return errors.Join(err, db.Close())
}

// openLedger outlasts the end of a fault, during which a process may start.
func openLedger(client rueidis.Client, db *sql.DB, logger *slog.Logger) (l *ledger.Ledger, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	config := ledger.Config{Stock: stock.Config{Name: "sales", HoldTTL: holdTTL, Logger: logger}, OnEvents: insertEvents}
	err = insist(ctx, func() (err error) {
		l, err = ledger.Open(ctx, client, db, config)
		return err
	})
	return l, err
}

func insertEvents(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
	for _, e := range events {
		if err := insertOp(ctx, tx, booking(e)); err != nil {
			return err
		}
	}
	return nil
}

func insertOp(ctx context.Context, tx *sql.Tx, o op) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO ops VALUES ($1)", o.String())
	return err
}

// committedOps returns the shop's rows in the order in which they were written.
func committedOps(ctx context.Context, db *sql.DB) ([]op, error) {
	rows, err := db.QueryContext(ctx, "SELECT op FROM ops")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var ops []op
	for rows.Next() {
		var text []byte
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		var o op
		if err := json.Unmarshal(text, &o); err != nil {
			return nil, err
		}
		ops = append(ops, o)
	}
	slices.SortFunc(ops, func(a, b op) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.N, b.N)) })
	return ops, rows.Err()
}
