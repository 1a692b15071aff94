package bakery

import (
	"strconv"
	"strings"
)

// Dialect is the little of the shop's SQL that differs between databases.
type Dialect struct {
	// keepLater ends the INSERT of order lines. A dead letter is replayed after
	// later events of its order, so a row gives way only to a higher position.
	keepLater string
	// keepFirst ends an INSERT that leaves an existing row alone. The table has a column named id.
	keepFirst string
	// replaceDetails ends the INSERT of a product that may exist.
	replaceDetails string
	// postgres numbers its parameters, and has one type for all bytes.
	postgres bool
}

// MySQL is the Dialect of MySQL and MariaDB.
var MySQL = Dialect{
	// The assignments run in order, so position comes last.
	keepLater: ` ON DUPLICATE KEY UPDATE
		units = IF(VALUES(position) > position, VALUES(units), units),
		state = IF(VALUES(position) > position, VALUES(state), state),
		position = GREATEST(VALUES(position), position)`,
	keepFirst: ` ON DUPLICATE KEY UPDATE id = id`,
	replaceDetails: ` ON DUPLICATE KEY UPDATE
		name = VALUES(name), description = VALUES(description), price_cents = VALUES(price_cents), revision = revision + 1`,
}

// SQLite is the Dialect of SQLite.
var SQLite = Dialect{
	keepLater: ` ON CONFLICT (sale, buyer, order_id, sku) DO UPDATE
		SET units = excluded.units, state = excluded.state, position = excluded.position
		WHERE excluded.position > shopcache_demo_orders.position`,
	keepFirst: ` ON CONFLICT DO NOTHING`,
	replaceDetails: ` ON CONFLICT (id) DO UPDATE
		SET name = excluded.name, description = excluded.description, price_cents = excluded.price_cents,
		revision = shopcache_demo_products.revision + 1`,
}

// PostgreSQL is the Dialect of PostgreSQL.
var PostgreSQL = Dialect{keepLater: SQLite.keepLater, keepFirst: SQLite.keepFirst, replaceDetails: SQLite.replaceDetails, postgres: true}

// Bind adapts a statement that has ? for each argument, and nowhere else.
func (d Dialect) Bind(statement string) string {
	if !d.postgres {
		return statement
	}
	parts := strings.Split(statement, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	return strings.Join(parts, "")
}
