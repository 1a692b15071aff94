// Package journal relays each shard's events to the consumers, keeps their dead letters,
// and reconciles their books with Redis.
//
// An instance reads a batch under a lease, calls the handler, and then moves the consumer's
// cursor. If it stalls past its lease, another instance delivers the same batch, and the
// first one's acknowledgement is refused. So events can come twice, but are never skipped.
package journal
