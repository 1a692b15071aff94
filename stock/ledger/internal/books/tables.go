package books

import "github.com/shopcache/shopcache/internal/sqldb"

var (
	storeColumn = sqldb.Name("store", 128)
	shardColumn = sqldb.Int("shard")
	// Users' text has at most 256 bytes. It is stored as they gave it.
	skuColumn, buyerColumn, orderColumn = sqldb.Name("sku", 256), sqldb.Name("buyer", 256), sqldb.Name("order_id", 256)

	positionColumn, recordColumn = sqldb.Int("position"), sqldb.Blob("record")
	levelColumns                 = []sqldb.Column{sqldb.Int("available"), sqldb.Int("held"), sqldb.Int("sold")}
)

// stores ties each Name to one store in Redis. complete is a Stage.
// The last two columns tell of the latest reconciliation.
var stores = sqldb.Table{
	Name: "shopcache_stock_stores",
	Columns: []sqldb.Column{
		storeColumn, sqldb.Name("store_id", 64), sqldb.Int("shards"), sqldb.Int("complete"),
		sqldb.Int("reconciled_at"), sqldb.Int("differences"),
	},
	Key: []string{"store"},
}

// shards has the highest position that is booked, and the highest that is folded. Whoever
// changes a shard's events holds the lock on its row.
var shards = sqldb.Table{
	Name:    "shopcache_stock_shards",
	Columns: []sqldb.Column{storeColumn, shardColumn, sqldb.Name("store_id", 64), sqldb.Int("booked"), sqldb.Int("folded")},
	Key:     []string{"store", "shard"},
}

// events has every event that is not folded yet, dead letters too. The index is for
// calls on an order that Redis does not have.
var events = sqldb.Table{
	Name:    "shopcache_stock_events",
	Columns: []sqldb.Column{storeColumn, positionColumn, shardColumn, sqldb.Name("kind", 32), buyerColumn, orderColumn, recordColumn},
	Key:     []string{"store", "position", "shard"},
	Indexes: []sqldb.Index{{Name: "named", Columns: []string{"store", "buyer", "order_id"}}},
}

// deadLetters has the events that the shop's handler has yet to take, folded or not.
var deadLetters = sqldb.Table{
	Name:    "shopcache_stock_dead_letters",
	Columns: []sqldb.Column{storeColumn, shardColumn, positionColumn, recordColumn},
	Key:     []string{"store", "shard", "position"},
}

// levels adds up the changes of all events but the dead letters.
var levels = sqldb.Table{
	Name:    "shopcache_stock_levels",
	Columns: append([]sqldb.Column{storeColumn, skuColumn, shardColumn}, levelColumns...),
	Key:     []string{"store", "sku", "shard"},
}

// summaries has what the folded events come to: see restore.SKUSummary.
var summaries = sqldb.Table{
	Name:    "shopcache_stock_summaries",
	Columns: append([]sqldb.Column{storeColumn, skuColumn, shardColumn, sqldb.Int("since"), sqldb.Blob("defined_by")}, levelColumns...),
	Key:     []string{"store", "sku", "shard"},
}

// buyers has the units of folded events that count toward a buyer's limit.
var buyers = sqldb.Table{
	Name:    "shopcache_stock_buyers",
	Columns: []sqldb.Column{storeColumn, shardColumn, skuColumn, buyerColumn, sqldb.Int("units")},
	Key:     []string{"store", "shard", "sku", "buyer"},
}

// orders has each order's last folded event, for good. live_until is when Redis
// forgets the order, in Unix milliseconds, so a restore reads only the end of the index.
var orders = sqldb.Table{
	Name:    "shopcache_stock_orders",
	Columns: []sqldb.Column{storeColumn, buyerColumn, orderColumn, sqldb.Name("state", 16), sqldb.Int("live_until"), positionColumn, recordColumn},
	Key:     []string{"store", "buyer", "order_id"},
	Indexes: []sqldb.Index{{Name: "live", Columns: []string{"store", "live_until"}}},
}

// requests has each event that has a request ID, for good. An order's has an
// empty sku, and a SKU's an empty buyer and order_id. A move that was received has
// its sender's ID for a buyer.
var requests = sqldb.Table{
	Name: "shopcache_stock_requests",
	Columns: []sqldb.Column{
		storeColumn, skuColumn, buyerColumn, orderColumn, sqldb.Name("kind", 32), sqldb.Name("request_id", 256), positionColumn, recordColumn,
	},
	Key: []string{"store", "sku", "buyer", "order_id", "kind", "request_id"},
}

// Tables are the books of all stores in a database. Each has the column store.
var Tables = []sqldb.Table{shards, events, deadLetters, levels, summaries, buyers, orders, requests, stores}
