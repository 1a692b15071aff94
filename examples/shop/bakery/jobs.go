package bakery

import (
	"context"
	"time"
)

// auditEvery is how often the books are checked, and how long a check may take.
const auditEvery = time.Minute

// startJobs starts the sale's periodic work. It is safe on all instances at once.
func (s *Sale) startJobs(ctx context.Context) {
	s.every(ctx, time.Second, "restore", s.restoreIfLost)
	s.every(ctx, auditEvery, "replay", s.replay)
	s.every(ctx, auditEvery, "reconcile", s.reconcile)
}

// every runs a job until ctx ends. One that fails is logged, and runs again.
func (s *Sale) every(ctx context.Context, period time.Duration, name string, job func(context.Context) error) {
	s.running.Go(func() {
		for tick := time.Tick(period); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			if err := job(ctx); err != nil && ctx.Err() == nil {
				s.logger.WarnContext(ctx, "a job failed", "job", name, "error", err)
			}
		}
	})
}

// restoreIfLost has no deadline, since a restore takes as long as the sale is large.
func (s *Sale) restoreIfLost(ctx context.Context) error {
	if s.store.Stats().LostShards == 0 {
		return nil
	}
	return s.stockUp(ctx)
}

// replay offers the dead letters again, in case the tables have been mended.
func (s *Sale) replay(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, auditEvery)
	defer cancel()
	_, err := s.store.ReplayDeadLetters(ctx, s.ledger.Books().Consumer, s.ledger.Record)
	return err
}

// reconcile only reports. Before a Repair, someone must find out which side is wrong.
func (s *Sale) reconcile(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, auditEvery)
	defer cancel()
	differences, err := s.store.Reconcile(ctx, s.ledger.Books())
	for _, d := range differences {
		s.logger.ErrorContext(ctx, "Redis and the database disagree",
			"sku", d.SKU, "redis", d.Redis, "database", d.Database, "dead_letters", len(d.DeadLetters))
	}
	return err
}
