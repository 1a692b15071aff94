package bakery

import (
	"context"
	"database/sql"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/lock"
)

// jobsEvery is how often the scheduled jobs run over all instances, and how long one may take.
const jobsEvery = time.Minute

// scheduled returns the jobs that run under a lock, by name.
func (s *Shop) scheduled() map[string]func(context.Context, Fence) error {
	return map[string]func(context.Context, Fence) error{
		"replay":    s.Sale.replay,
		"reconcile": s.Sale.reconcile,
		"check":     s.Catalog.check,
	}
}

func (s *Shop) startJobs(ctx context.Context) {
	s.running.Go(func() {
		if err := s.Catalog.keepFilter(ctx); ctx.Err() == nil {
			s.logger.ErrorContext(ctx, "the filter is no longer rebuilt", "error", err)
		}
	})
	for name, job := range s.scheduled() {
		s.every(ctx, name, func(ctx context.Context) error {
			return s.jobs.Run(ctx, name, lock.Every(jobsEvery), func(ctx context.Context, fence Fence) error {
				ctx, cancel := context.WithTimeout(ctx, jobsEvery)
				defer cancel()
				return job(ctx, fence)
			})
		})
	}
}

// every runs a job until ctx ends. One that fails is logged, and runs again.
func (s *Shop) every(ctx context.Context, name string, job func(context.Context) error) {
	s.running.Go(func() {
		for tick := time.Tick(jobsEvery); ; {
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

// replay offers the dead letters again, in case the tables have been mended. The
// ledger books each event once, so this needs no fence.
func (s *Sale) replay(ctx context.Context, _ Fence) error {
	_, err := s.books.ReplayDeadLetters(ctx)
	return err
}

// reconcile keeps in a table, for the back office, the differences that the ledger only
// logs. Without the fence, a run that was paused could overwrite a later one's findings.
func (s *Sale) reconcile(ctx context.Context, fence Fence) error {
	differences, err := s.books.Reconcile(ctx)
	if err != nil {
		return err
	}
	sale := []byte(s.orders.Sale)
	var rows [][]any
	for _, d := range differences {
		rows = append(rows, []any{sale, []byte(d.SKU), d.Redis.Sold, d.Database.Sold, len(d.DeadLetters)})
	}
	return fence.Write(ctx, func(tx *sql.Tx) error {
		in := s.orders.DB.in(tx)
		if _, err := in.exec(ctx, `DELETE FROM shopcache_demo_differences WHERE sale = ?`, sale); err != nil {
			return err
		}
		return in.insert(ctx, "shopcache_demo_differences (sale, sku, sold_in_redis, sold_in_database, dead_letters)", rows, "")
	})
}

// check finds rows that changed with no invalidation, in a sample of what was
// read lately. The Loaders log, count and invalidate them. It writes no row, so
// it needs no fence.
func (c *CachedCatalog) check(ctx context.Context, _ Fence) error {
	const sample = 200
	var both errgroup.Group // each waits two seconds if it finds something
	both.Go(func() error {
		_, err := c.prices.Check(ctx, sample)
		return err
	})
	both.Go(func() error {
		_, err := c.descriptions.Check(ctx, sample)
		return err
	})
	return both.Wait()
}
