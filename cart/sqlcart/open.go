package sqlcart

import (
	"context"
	"database/sql"
	"strings"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/internal/sqldb"
)

const maxOwnerBytes = 256

var (
	ownTable = describe("shopcache_carts")
	// shopTable is where the example shop of the first release, and its copies, keep carts.
	shopTable = describe("shopcache_demo_carts")

	schema = sqldb.Schema{Name: "sqlcart", Tables: []sqldb.Table{ownTable}}
)

func describe(name string) sqldb.Table {
	return sqldb.Table{
		Name: name,
		Columns: []sqldb.Column{
			sqldb.Name("shop", 128), sqldb.Name("owner", maxOwnerBytes),
			sqldb.Int("version"), sqldb.Int("updated_at"), sqldb.Blob("data"), // updated_at is in Unix seconds
		},
		Key:     []string{"shop", "owner"},
		Indexes: []sqldb.Index{{Name: "by_age", Columns: []string{"shop", "updated_at"}}},
	}
}

// Open returns the carts of the Store with this Name, in the table shopcache_carts. It
// makes the table if there is none, and many instances can do so at once. db must lead to
// the primary. A database that has the example shop's shopcache_demo_carts keeps using that.
//
// An unknown kind of database, a missing right, or a table from a later release gives
// cart.ErrInvalid and changes nothing. A database that does not answer gives cart.ErrUnavailable.
func Open(ctx context.Context, db *sql.DB, name string) (_ *Table, err error) {
	if err := settings.Name("the name", name); err != nil {
		return nil, errs.Wrap(cart.ErrInvalid, err)
	}
	t := &Table{name: strings.Clone(name)}
	if t.db, err = sqldb.Open(ctx, db); err == nil {
		err = t.prepare(ctx)
	}
	if err != nil {
		return nil, sqldb.Label(err, cart.ErrInvalid, cart.ErrUnavailable)
	}
	return t, nil
}

// prepare picks the table. The shop's is used where it stands, and not copied, since
// instances of the first release go on writing to it during a deploy.
func (t *Table) prepare(ctx context.Context) error {
	hasShops, err := t.db.Has(ctx, shopTable)
	if err != nil {
		return err
	}
	if hasShops {
		hasOwn, err := t.db.Has(ctx, ownTable)
		if err != nil {
			return err
		}
		if !hasOwn {
			t.table = shopTable
			return t.db.Check(ctx, shopTable)
		}
		if err := t.refuseToLeaveCarts(ctx); err != nil {
			return err
		}
	}
	t.table = ownTable
	return t.db.Prepare(ctx, schema)
}

func (t *Table) refuseToLeaveCarts(ctx context.Context) error {
	query := "SELECT 1 FROM " + shopTable.Name + " WHERE shop = ? LIMIT 1"
	found, err := t.db.Row(ctx, t.db.Pool, query, []any{[]byte(t.name)}, new(int))
	if found {
		return errs.Wrapf(errs.ErrInvalid, "%[1]s has carts of %[3]q, and %[2]s exists too: drop %[2]s if it is empty, or else move those rows into it",
			shopTable.Name, ownTable.Name, t.name)
	}
	return errs.Wrap(errs.ErrUnavailable, err)
}

// DDL returns the statements that make the table, for a team that runs its own migrations.
// database is "postgres", "mysql" (MariaDB too) or "sqlite". Once they have run, Open needs
// only the rights to read and write rows.
func DDL(database string) (string, error) {
	ddl, err := schema.DDL(database)
	return ddl, errs.Relabel(err, cart.ErrInvalid)
}
