package backend

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // registers the "sqlite" driver

	"github.com/shopcache/shopcache/examples/internal/dbflag"
	"github.com/shopcache/shopcache/examples/shop/bakery"
)

const (
	maxConnections = 16
	shopName       = "shopcache-demo"
)

// Database is SQLite in a temporary folder, or a MySQL, MariaDB or PostgreSQL server.
type Database struct {
	bakery.Database
	// Label names it for people.
	Label string
	// ShopName is the name under which its rows are cached. A temporary
	// database has one of its own, so that two of them can share a Redis.
	ShopName string

	tempDir string
}

// Address names a server by one of its fields. With none, it stands for a new SQLite database.
type Address struct{ MySQL, PostgreSQL string }

// OpenDatabase connects to the database.
func OpenDatabase(ctx context.Context, address Address) (db *Database, err error) {
	switch {
	case address.MySQL != "":
		db, err = openServer(ctx, dbflag.MySQL, address.MySQL, bakery.MySQL)
	case address.PostgreSQL != "":
		db, err = openServer(ctx, dbflag.PostgreSQL, address.PostgreSQL, bakery.PostgreSQL)
	default:
		db, err = openSQLite()
	}
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	return db, nil
}

func openServer(ctx context.Context, parse func(string) (*dbflag.Server, error), address string, dialect bakery.Dialect) (*Database, error) {
	server, err := parse(address)
	if err != nil {
		return nil, err
	}
	if err := server.Reach(ctx); err != nil {
		return nil, err
	}
	return &Database{Database: bakery.Database{DB: server.DB, Dialect: dialect}, Label: server.Label, ShopName: shopName}, nil
}

// Embedded reports whether the database runs inside this process.
func (d *Database) Embedded() bool { return d.tempDir != "" }

// Close disconnects, and deletes a temporary database.
func (d *Database) Close() error {
	err := d.DB.Close()
	if d.Embedded() {
		err = errors.Join(err, os.RemoveAll(d.tempDir))
	}
	return err
}

func openSQLite() (*Database, error) {
	dir, err := os.MkdirTemp("", shopName+"-")
	if err != nil {
		return nil, fmt.Errorf("create a folder for SQLite: %w", err)
	}
	// The file is thrown away, so nothing needs to wait for the disk.
	const options = "?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(filepath.Join(dir, "shop.db"))+options)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open SQLite: %w", err), os.RemoveAll(dir))
	}
	return &Database{
		Database: bakery.Database{DB: db, Dialect: bakery.SQLite},
		Label:    "SQLite in a temporary folder",
		ShopName: shopName + "-" + strings.ToLower(rand.Text()[:8]),
		tempDir:  dir,
	}, nil
}
