package stock

import (
	"errors"
	"sync/atomic"
)

// Stats is a snapshot of one Store. Each Deduct and Reserve counts in one of the
// first five fields.
type Stats struct {
	Accepted int64 // sold or held by this call
	Replayed int64 // accepted or ended before
	Refused  int64 // with a RefusalError
	Unknown  int64 // with ErrOutcomeUnknown
	Failed   int64 // with any other error

	Confirmed int64 // holds that this Store confirmed
	Cancelled int64 // orders that it cancelled
	Expired   int64 // holds that it swept
	Returned  int64 // returns that it took

	Merged  int64 // orders that shared the trip of an identical one
	Batches int64 // round trips that carried calls on orders
	Fetches int64 // searches of all shards for units

	Relayed      int64 // events that this Store's handlers took
	DeadLettered int64 // events that they set aside
	RelayErrors  int64 // batches that failed, and will come again

	Reconciliations int64 // that ran to their end
	Differences     int64 // SKUs that differed in the last one

	// These describe the whole store, as seen within the last second.
	Shards     int64 // 0 until the store is found in Redis
	LostShards int64
	Backlog    int64 // events that some consumer has yet to get
}

type counters struct {
	accepted, replayed, refused, unknown, failed atomic.Int64
	confirmed, cancelled, expired, returned      atomic.Int64
	merged, batches, fetches                     atomic.Int64
	relayed, deadLettered, relayErrors           atomic.Int64
	reconciliations, differences                 atomic.Int64
}

// tally counts the result of Deduct or Reserve, and passes it on.
func (c *counters) tally(receipt Receipt, err error) (Receipt, error) {
	_, refused := errors.AsType[*RefusalError](err)
	switch {
	case receipt.Replayed:
		c.replayed.Add(1)
	case err == nil:
		c.accepted.Add(1)
	case refused:
		c.refused.Add(1)
	case errors.Is(err, ErrOutcomeUnknown):
		c.unknown.Add(1)
	default:
		c.failed.Add(1)
	}
	return receipt, err
}

// count notes a call that changed an existing order.
func (c *counters) count(verb string) {
	switch verb {
	case verbConfirm:
		c.confirmed.Add(1)
	case verbCancel:
		c.cancelled.Add(1)
	case verbExpire:
		c.expired.Add(1)
	case verbReturn:
		c.returned.Add(1)
	}
}

// Stats returns the counts since New, and the present state. It makes no Redis call.
func (s *Store) Stats() Stats {
	c := &s.counters
	stats := Stats{
		Accepted: c.accepted.Load(), Replayed: c.replayed.Load(), Refused: c.refused.Load(),
		Unknown: c.unknown.Load(), Failed: c.failed.Load(),
		Confirmed: c.confirmed.Load(), Cancelled: c.cancelled.Load(), Expired: c.expired.Load(), Returned: c.returned.Load(),
		Merged: c.merged.Load(), Batches: c.batches.Load(), Fetches: c.fetches.Load(),
		Relayed: c.relayed.Load(), DeadLettered: c.deadLettered.Load(), RelayErrors: c.relayErrors.Load(),
		Reconciliations: c.reconciliations.Load(), Differences: c.differences.Load(),
	}
	if at := s.site.Load(); at != nil {
		stats.Shards = int64(at.shards)
		for _, sh := range at.all {
			stats.Backlog += sh.backlog.Load()
			if sh.lost.Load() {
				stats.LostShards++
			}
		}
	}
	return stats
}
