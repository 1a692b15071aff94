package bakery

import (
	"context"
	"regexp"
)

var byteTypes = regexp.MustCompile(`VARBINARY\(\d+\)|MEDIUMBLOB`)

// CreateTables creates those of the shop's own tables that are missing. The library makes its own.
func (d Database) CreateTables(ctx context.Context) error {
	for _, statement := range schema {
		if d.Dialect.postgres {
			statement = byteTypes.ReplaceAllString(statement, "BYTEA")
		}
		if _, err := d.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// schema is written for MySQL, and SQLite takes it as it is.
//
// Names are VARBINARY, because MySQL's VARCHAR takes "ann", "Ann" and "ann " for
// one buyer, and refuses bytes that the stock accepts. Pass them as []byte:
// SQLite would turn the string "007" into the number 7.
var schema = []string{
	// promotion_ends is in Unix milliseconds.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_products (
		id              BIGINT        NOT NULL PRIMARY KEY,
		name            VARCHAR(100)  NOT NULL,
		price_cents     BIGINT        NOT NULL,
		revision        BIGINT        NOT NULL DEFAULT 1,
		description     VARCHAR(2000) NOT NULL DEFAULT '',
		promotion_cents BIGINT        NOT NULL DEFAULT 0,
		promotion_ends  BIGINT        NOT NULL DEFAULT 0
	)`,
	// Each line of an order, as the event at position left it.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_orders (
		sale     VARBINARY(128) NOT NULL,
		buyer    VARBINARY(256) NOT NULL,
		order_id VARBINARY(256) NOT NULL,
		sku      VARBINARY(256) NOT NULL,
		units    BIGINT         NOT NULL,
		state    VARCHAR(16)    NOT NULL,
		position BIGINT         NOT NULL,
		PRIMARY KEY (sale, buyer, order_id, sku)
	)`,
	// The SKUs on which the last reconciliation found Redis and the ledger apart.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_differences (
		sale             VARBINARY(128) NOT NULL,
		sku              VARBINARY(256) NOT NULL,
		sold_in_redis    BIGINT         NOT NULL,
		sold_in_database BIGINT         NOT NULL,
		dead_letters     BIGINT         NOT NULL,
		PRIMARY KEY (sale, sku)
	)`,
	// The lines of each checkout, as JSON. The first key lets only one follow a buyer's
	// last, and so keeps IDs unique too. If both keys could conflict, rivals could deadlock in MySQL.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_checkouts (
		shop     VARBINARY(128) NOT NULL,
		buyer    VARBINARY(256) NOT NULL,
		id       VARBINARY(128) NOT NULL,
		number   BIGINT         NOT NULL,
		items    MEDIUMBLOB     NOT NULL,
		finished BOOLEAN        NOT NULL DEFAULT FALSE,
		PRIMARY KEY (shop, buyer, number),
		UNIQUE (shop, buyer, id, number)
	)`,
	// What each checkout was charged. A row commits together with the sale of its units.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_payments (
		shop  VARBINARY(128) NOT NULL,
		buyer VARBINARY(256) NOT NULL,
		id    VARBINARY(128) NOT NULL,
		cents BIGINT         NOT NULL,
		PRIMARY KEY (shop, buyer, id)
	)`,
}
