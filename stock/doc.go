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
// Redis must run with the eviction policy noeviction.
package stock
