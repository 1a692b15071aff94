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

	Amended   int64 // amendments that this Store made
	Confirmed int64 // holds that it confirmed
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

	LostWrites      int64 // times that Redis was found to have lost this Store's writes
	HandedBack      int64 // events of those writes that it stored again, for Restore
	RollCalls       int64 // pauses after a failover, a restart or a wipe
	ReplicaTimeouts int64 // batches that did not reach the replicas in time

	// These describe the whole store, as seen within the last second.
	Shards     int64 // 0 until the store is found in Redis
	LostShards int64 // closed or gone, until they are restored or reopened
	Backlog    int64 // events that some consumer has yet to get
}

// outcomes counts the results of Deduct and Reserve.
type outcomes struct {
	accepted, replayed, refused, unknown, failed atomic.Int64
}

// tally counts the result of Deduct or Reserve, and passes it on.
func (c *outcomes) tally(receipt Receipt, err error) (Receipt, error) {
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

// Stats returns the counts since New, and the present state. It makes no Redis call.
func (s *Store) Stats() Stats {
	safety := s.finder.Pipeline.Safety()
	stats := Stats{
		Accepted:        s.outcomes.accepted.Load(),
		Replayed:        s.outcomes.replayed.Load(),
		Refused:         s.outcomes.refused.Load(),
		Unknown:         s.outcomes.unknown.Load(),
		Failed:          s.outcomes.failed.Load(),
		Amended:         s.orders.Amended.Load(),
		Confirmed:       s.orders.Confirmed.Load(),
		Cancelled:       s.orders.Cancelled.Load(),
		Expired:         s.orders.Expired.Load(),
		Returned:        s.orders.Returned.Load(),
		Merged:          s.orders.Merged.Load(),
		Batches:         s.finder.Batches.Load(),
		Fetches:         s.supplier.Fetches.Load(),
		Relayed:         s.journal.Relayed.Load(),
		DeadLettered:    s.journal.DeadLettered.Load(),
		RelayErrors:     s.journal.RelayErrors.Load(),
		Reconciliations: s.journal.Reconciliations.Load(),
		Differences:     s.journal.Differences.Load(),
		LostWrites:      safety.Losses,
		HandedBack:      s.witness.HandedBack.Load(),
		RollCalls:       safety.Calls,
		ReplicaTimeouts: safety.Shortfalls,
	}
	if set := s.finder.Found(); set != nil {
		stats.Shards = int64(set.Shards)
		for _, sh := range set.All {
			stats.Backlog += sh.Backlog.Load()
			if sh.Lost.Load() {
				stats.LostShards++
			}
		}
	}
	return stats
}
