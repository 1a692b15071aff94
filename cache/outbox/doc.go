// Package outbox makes a cache's invalidations part of a database transaction, on
// PostgreSQL, MySQL, MariaDB and SQLite. A commit invalidates and a rollback does not,
// whatever process dies.
//
// [Outbox.Add] writes the keys and tags to a table, in the transaction that changes their rows.
// The Outbox that wrote them delivers them as soon as they are committed. If it does not, any
// other does, also in a process with no Loader. [Outbox.Transact] delivers them before it returns.
//
// The errors are those of package cache.
package outbox
