package bakery

// Schema creates the shop's tables, on SQLite, MySQL and MariaDB alike.
//
// Names are VARBINARY, because MySQL's VARCHAR takes "ann", "Ann" and "ann " for
// one buyer, and refuses bytes that the stock accepts. Pass them as []byte:
// SQLite would turn the string "007" into the number 7.
var Schema = []string{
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
	// Changes to products that the outbox's worker has yet to invalidate. id is random.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_outbox (
		id              VARCHAR(32) NOT NULL PRIMARY KEY,
		product         BIGINT      NOT NULL,
		description_too BOOLEAN     NOT NULL
	)`,
	// Every event. The first key makes redelivery harmless, and Restore reads by the second.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_events (
		sale     VARBINARY(128) NOT NULL,
		id       VARBINARY(64)  NOT NULL,
		position BIGINT         NOT NULL,
		record   MEDIUMBLOB     NOT NULL,
		PRIMARY KEY (sale, id),
		UNIQUE (sale, position, id)
	)`,
	// What each event did to a level. Totals reads one range of the key for each SKU.
	`CREATE TABLE IF NOT EXISTS shopcache_demo_ledger (
		sale      VARBINARY(128) NOT NULL,
		shard     INT            NOT NULL,
		sku       VARBINARY(256) NOT NULL,
		position  BIGINT         NOT NULL,
		available BIGINT         NOT NULL,
		held      BIGINT         NOT NULL,
		sold      BIGINT         NOT NULL,
		PRIMARY KEY (sale, shard, sku, position)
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
}
