// Package ledger keeps the books of a stock.Store in PostgreSQL, MySQL, MariaDB or SQLite.
//
// [Open] makes the tables and returns a Store that is ready to sell. From then on every
// change is booked once, together with the shop's own rows. If Redis loses orders, the
// Ledger restores them, and selling goes on. Deduct and Reserve never wait for the database.
//
// Errors are those of package stock.
package ledger
