package bakery

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/cart"
)

// CartTable is a cart.Database in SQL. DB must be the primary.
type CartTable struct {
	DB      *sql.DB
	Dialect Dialect
	// Shop names the carts, in the tables and in Redis's keys.
	Shop string
}

// Load implements cart.Database with one query.
func (t CartTable) Load(ctx context.Context, owners []string) ([]cart.Record, error) {
	if len(owners) == 0 {
		return nil, nil
	}
	args := []any{[]byte(t.Shop)}
	for _, owner := range owners {
		args = append(args, []byte(owner))
	}
	var records []cart.Record
	query := `SELECT owner, version, data FROM shopcache_demo_carts WHERE shop = ? AND owner IN ` + placeholders(len(owners))
	err := eachRow(ctx, t.DB, query, args, func(row *sql.Rows) error {
		var r cart.Record
		err := row.Scan(&r.Owner, &r.Version, &r.Data)
		records = append(records, r)
		return err
	})
	return records, err
}

// Save implements cart.Database. It needs no transaction, since saving a record again is harmless.
func (t CartTable) Save(ctx context.Context, records []cart.Record) error {
	byOwner := func(a, b cart.Record) int { return strings.Compare(a.Owner, b.Owner) }
	var rows [][]any
	for _, r := range slices.SortedFunc(slices.Values(records), byOwner) { // rows locked in one order cannot deadlock
		rows = append(rows, []any{[]byte(t.Shop), []byte(r.Owner), r.Version, r.UpdatedAt.Unix(), []byte(r.Data)})
	}
	return insert(ctx, t.DB, "shopcache_demo_carts (shop, owner, version, updated_at, data)", rows, t.Dialect.keepNewerCart)
}
