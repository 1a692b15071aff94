package bakery

import (
	"errors"

	"github.com/go-sql-driver/mysql"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Dialect is the little of the shop's SQL that differs between databases.
type Dialect struct {
	// keepLater ends the INSERT of order lines. A dead letter is replayed after
	// later events of its order, so a row gives way only to a higher position.
	keepLater string
	// keepFirst ends an INSERT that leaves an existing row alone. The table has a column named shop.
	keepFirst string
	// replaceListing ends the INSERT of a product that may exist.
	replaceListing string
	// refused reports whether the database rejects a row for its values, as it
	// will every time. A lost connection, a deadlock or a full disk is not that.
	refused func(error) bool
}

// MySQL is the Dialect of MySQL and MariaDB.
var MySQL = Dialect{
	// The assignments run in order, so position comes last.
	keepLater: ` ON DUPLICATE KEY UPDATE
		units = IF(VALUES(position) > position, VALUES(units), units),
		state = IF(VALUES(position) > position, VALUES(state), state),
		position = GREATEST(VALUES(position), position)`,
	keepFirst: ` ON DUPLICATE KEY UPDATE shop = shop`,
	replaceListing: ` ON DUPLICATE KEY UPDATE
		name = VALUES(name), description = VALUES(description), price_cents = VALUES(price_cents), revision = revision + 1`,
	refused: func(err error) bool {
		const outOfRange, tooLong, checkInMySQL, checkInMariaDB = 1264, 1406, 3819, 4025
		e, ok := errors.AsType[*mysql.MySQLError](err)
		return ok && (e.Number == outOfRange || e.Number == tooLong || e.Number == checkInMySQL || e.Number == checkInMariaDB)
	},
}

// SQLite is the Dialect of SQLite.
var SQLite = Dialect{
	keepLater: ` ON CONFLICT (sale, buyer, order_id, sku) DO UPDATE
		SET units = excluded.units, state = excluded.state, position = excluded.position
		WHERE excluded.position > position`,
	keepFirst: ` ON CONFLICT DO NOTHING`,
	replaceListing: ` ON CONFLICT (id) DO UPDATE
		SET name = excluded.name, description = excluded.description, price_cents = excluded.price_cents, revision = revision + 1`,
	refused: func(err error) bool {
		e, ok := errors.AsType[*sqlite.Error](err)
		return ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_CHECK
	},
}
