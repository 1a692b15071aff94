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
	"time"

	"github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite" // registers the "sqlite" driver

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/internal/cli/mysqlflag"
)

const (
	connectTimeout = 5 * time.Second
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

	redact  func(error) error // keeps a password out of a failure to connect
	tempDir string
}

// Address names a server by one of its fields. With none, it stands for a new SQLite database.
type Address struct{ MySQL, PostgreSQL string }

// OpenDatabase connects to the database.
func OpenDatabase(ctx context.Context, address Address) (db *Database, err error) {
	switch {
	case address.MySQL != "":
		db, err = openMySQL(address.MySQL)
	case address.PostgreSQL != "":
		db, err = openPostgreSQL(address.PostgreSQL)
	default:
		db, err = openSQLite()
	}
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)

	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot connect to %s: %w", db.Label, db.redact(err)), db.Close())
	}
	return db, nil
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
		redact:   func(err error) error { return err },
		tempDir:  dir,
	}, nil
}

func openMySQL(dsn string) (*Database, error) {
	cfg, err := mysqlflag.Parse("-mysql", dsn, mysql.ParseDSN)
	if err != nil {
		return nil, err
	}
	if cfg.DBName == "" {
		return nil, errors.New("-mysql: name a database after the slash")
	}
	cfg.InterpolateParams = true    // one round trip for a query, not two
	cfg.Logger = &mysql.NopLogger{} // it would repeat errors that are returned anyway
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, fmt.Errorf("-mysql: %w", err)
	}
	return &Database{
		Database: bakery.Database{DB: sql.OpenDB(connector), Dialect: bakery.MySQL},
		Label:    "MySQL at " + cfg.Addr,
		ShopName: shopName,
		redact:   func(err error) error { return mysqlflag.Redact(cfg.Passwd, err) },
	}, nil
}
