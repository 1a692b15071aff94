// Package stock sells units from Redis without overselling, underselling or
// counting an order twice.
//
// A store has shards. Each buyer has a home shard, where a whole order is one
// atomic script; when that shard runs short, units travel to it from the others.
// Orders are known by buyer and ID, so sending one again is always safe.
//
// An error from an order means one of two things. [ErrOutcomeUnknown] means that
// it may have been accepted: send it again, or cancel it. Every other error means
// that the call took nothing.
//
// A Store keeps none of a caller's strings, slices or maps once a call has returned.
//
// IDs, buyers and SKUs have 1 to 256 bytes of any kind. A line, an item or an
// adjustment has up to 10^12 units, and a SKU 10^15 in all.
//
// If Redis forgets changes that it had confirmed, the shards that they touched close
// with [ErrLost], and running instances hand back the events that they remember, for
// [Store.Restore]. A Ledger, from package ledger, keeps a Store's books in SQL and restores
// those shards by itself. On a Redis with a maxmemory and an allkeys-* eviction policy, every
// call is refused with [ErrUnavailable].
package stock
