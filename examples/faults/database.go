package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"net"
	"net/rpc"
	"sync"
	"time"

	"github.com/shopcache/shopcache/cart"
)

// Database has the rows behind the cache, the filter and the carts. It lives in the parent,
// and no fault touches it. Its methods have the shape that net/rpc asks for.
type Database struct {
	history *history

	mu       sync.Mutex
	versions map[string]int64 // the cache's rows
	rows     []string         // the filter's
	carts    map[string]cart.Record
}

// serveDatabase serves an empty database on loopback until the listener is closed.
func serveDatabase(h *history) (net.Listener, error) {
	db := &Database{
		history: h, versions: map[string]int64{}, rows: cacheKeys(), carts: map[string]cart.Record{},
	}
	server := rpc.NewServer()
	if err := server.Register(db); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go server.ServeConn(conn)
		}
	}()
	return listener, nil
}

func (d *Database) locked(do func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
	return nil
}

// Version reads a row of the cache. Versions start at 1.
func (d *Database) Version(key string, version *int64) error {
	return d.locked(func() { *version = d.versions[key] + 1 })
}

// Commit changes a row of the cache.
func (d *Database) Commit(key string, version *int64) error {
	return d.locked(func() { d.versions[key]++; *version = d.versions[key] + 1 })
}

// Insert creates a row for the filter.
func (d *Database) Insert(row string, _ *bool) error {
	return d.locked(func() { d.rows = append(d.rows, row) })
}

// Rows returns the last n of the filter's rows.
func (d *Database) Rows(n int, rows *[]string) error {
	return d.locked(func() { *rows = d.rows[max(0, len(d.rows)-n):] })
}

// LoadCarts is cart.Database's Load.
func (d *Database) LoadCarts(owners []string, records *[]cart.Record) error {
	return d.locked(func() {
		for _, owner := range owners {
			if record, found := d.carts[owner]; found {
				*records = append(*records, record)
			}
		}
	})
}

// SaveCarts is cart.Database's Save.
func (d *Database) SaveCarts(records []cart.Record, _ *bool) error {
	return d.locked(func() {
		for _, record := range records {
			if record.Version >= d.carts[record.Owner].Version {
				d.carts[record.Owner] = record
				d.history.add(op{span: span{now(), now()}, Kind: cartSaved, Key: record.Owner, N: record.Version})
			}
		}
	})
}

// query calls a method of the Database. A process that has lost it cannot go on.
func query[Reply, Args any](db *rpc.Client, method string, args Args) (reply Reply) {
	if err := db.Call("Database."+method, args, &reply); err != nil {
		exitOn(fmt.Errorf("the database's %s: %w", method, err), 1)
	}
	return reply
}

// scan runs a query each time that it is ranged over.
func scan(run func() []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, text := range run() {
			if !yield(text, nil) {
				return
			}
		}
	}
}

// cartTable is a cart.Database.
type cartTable struct{ db *rpc.Client }

func (t cartTable) Load(_ context.Context, owners []string) ([]cart.Record, error) {
	return query[[]cart.Record](t.db, "LoadCarts", owners), nil
}

// Save is slow to answer, so that carts change while they are being saved.
func (t cartTable) Save(_ context.Context, records []cart.Record) error {
	query[bool](t.db, "SaveCarts", records)
	time.Sleep(rand.N(200 * time.Millisecond))
	return nil
}
