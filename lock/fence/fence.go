// Package fence lets PostgreSQL, MySQL, MariaDB or SQLite refuse the writes of a holder that
// has lost its lock. No lock in Redis can do that: a process may be paused just before it writes.
// Bring your own driver.
package fence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/lock"
)

// ErrStale is from Check: a later holder of the lock has written. It matches lock.ErrNotHeld too.
var ErrStale = errs.New("fence: a later holder of the lock has written", lock.ErrNotHeld)

// maxKeyBytes is the longest key of a lock.
const maxKeyBytes = 1024

var (
	fences = sqldb.Table{
		Name:    "shopcache_fences",
		Columns: []sqldb.Column{sqldb.Name("name", 128), sqldb.Name("lock_key", maxKeyBytes), sqldb.Int("token")},
		Key:     []string{"name", "lock_key"},
	}
	schema = sqldb.Schema{Name: "fence", Tables: []sqldb.Table{fences}}
)

// failIfHigher inserts the row again if its token is higher, which the primary key refuses.
// So the answer is an error, which every driver passes on. A count of rows is not in every
// Tx, and MySQL's depends on a setting of the driver.
const failIfHigher = `INSERT INTO %[1]s (name, lock_key, token)
	SELECT name, lock_key, token FROM %[1]s WHERE name = ? AND lock_key = ? AND token > ?`

// Fence remembers the highest token that has written, for each lock of one Locker. It is
// safe for concurrent use, and needs no closing.
type Fence struct {
	kind  sqldb.Kind
	table *sqldb.Table
	name  string
}

// Open returns the fence for the Locker with this Name. It keeps a row for each key, for
// good, in the table shopcache_fences. It makes the table if there is none, and many
// instances can do so at once. With pgx, stdlib.OpenDBFromPool gives a db.
//
// An unknown kind of database, a missing right, or a table from a later release gives
// lock.ErrInvalid and changes nothing. A database that does not answer gives lock.ErrUnavailable.
func Open(ctx context.Context, db *sql.DB, name string) (*Fence, error) {
	if err := settings.Name("the name", name); err != nil {
		return nil, errs.Wrap(lock.ErrInvalid, err)
	}
	opened, err := sqldb.Open(ctx, db, schema)
	if err != nil {
		return nil, sqldb.Label(err, lock.ErrInvalid, lock.ErrUnavailable)
	}
	table, err := opened.Locate(ctx, fences)
	if err != nil {
		return nil, sqldb.Label(err, lock.ErrInvalid, lock.ErrUnavailable)
	}
	return &Fence{kind: opened.Kind, table: &table, name: strings.Clone(name)}, nil
}

// Check returns ErrStale if a transaction with a higher token for this key has committed.
// Otherwise it records the token, and the Check of any other transaction waits until tx ends.
// Call it first in the transaction, so that what tx reads is current too.
//
// Roll tx back after any error. Token 0, which stands for no lock or a shared one, gives lock.ErrNotHeld.
// An error of the database, such as a serialization failure, is wrapped.
func (f *Fence) Check(ctx context.Context, tx shopcache.Tx, key string, token int64) error {
	if err := errors.Join(sqldb.CheckTx(tx), checkKey(key)); err != nil {
		return errs.Wrap(lock.ErrInvalid, err)
	}
	if token <= 0 {
		return errs.Wrapf(lock.ErrNotHeld, "the token is %d, so the lock is not held, or is shared", token)
	}
	// This locks the row even if it leaves it alone, so no one can raise it before tx ends.
	if err := f.kind.Insert(ctx, tx, *f.table, [][]any{{f.name, key, token}}, f.kind.KeepHigher(fences, "token")); err != nil {
		return fmt.Errorf("fence: raising the token: %w", err)
	}
	_, err := f.kind.Exec(ctx, tx, fmt.Sprintf(failIfHigher, f.table.Name), f.name, key, token)
	if sqldb.Duplicate(err) {
		return ErrStale
	}
	if err != nil {
		return fmt.Errorf("fence: checking the token: %w", err)
	}
	return nil
}

func checkKey(key string) error {
	if key == "" || len(key) > maxKeyBytes {
		return fmt.Errorf("the key has %d bytes; it must have 1 to %d", len(key), maxKeyBytes)
	}
	return nil
}

// DDL returns the statements that make the table, for a team that runs its own migrations.
// database is "postgres", "mysql" (MariaDB too) or "sqlite". Once they have run, Open needs
// only the rights to read and write rows.
func DDL(database string) (string, error) {
	ddl, err := schema.DDL(database)
	return ddl, errs.Relabel(err, lock.ErrInvalid)
}
