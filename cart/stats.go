package cart

import "sync/atomic"

// Stats is a snapshot of one Store.
type Stats struct {
	Reads      int64 // calls of Get
	Updates    int64 // that were applied, or had been before
	Refused    int64 // Updates that ended in a RefusalError
	Merges     int64 // that moved lines
	Unreadable int64 // times that a stored cart could not be read

	Restored   int64 // carts read back from the database
	LoadErrors int64 // restores that failed
	Saved      int64 // carts that the database took
	SaveErrors int64 // calls of Save that failed
	// Backlog is the carts that wait to be saved, on all instances, as seen within the last second.
	Backlog int64

	LostWrites      int64 // times that Redis was found to have lost this instance's writes
	RollCalls       int64 // pauses after a failover, a restart or a wipe, while the instances checked for losses
	ReplicaTimeouts int64 // batches of writes that did not reach the replicas in time
}

type counters struct {
	reads, updates, refused, merges, unreadable atomic.Int64
	restored, loadErrors, saved, saveErrors     atomic.Int64
}

// Stats returns the counts since New, and the present state. It makes no Redis call.
func (s *Store) Stats() Stats {
	c, safety := &s.counters, s.redis.Safety()
	return Stats{
		Reads: c.reads.Load(), Updates: c.updates.Load(), Refused: c.refused.Load(),
		Merges: c.merges.Load(), Unreadable: c.unreadable.Load(),
		Restored: c.restored.Load(), LoadErrors: c.loadErrors.Load(), Saved: c.saved.Load(), SaveErrors: c.saveErrors.Load(),
		Backlog:    s.backlog(),
		LostWrites: safety.Losses, RollCalls: safety.Calls, ReplicaTimeouts: safety.Shortfalls,
	}
}

func (s *Store) backlog() (carts int64) {
	for i := range s.keys.partitions {
		carts += s.keys.partitions[i].backlog.Load()
	}
	return carts
}
