package bakery

import (
	"context"
	"database/sql"
	"time"

	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/lock/fence"
)

// Jobs runs each of a shop's jobs once in a period, on any one instance.
type Jobs struct {
	Locks *lock.Locker
	DB    *sql.DB
	guard *fence.Fence
}

// OpenJobs returns the Jobs that run under the Locker with this name.
func OpenJobs(ctx context.Context, locks *lock.Locker, db *sql.DB, name string) (Jobs, error) {
	guard, err := fence.Open(ctx, db, name)
	return Jobs{Locks: locks, DB: db, guard: guard}, err
}

// Run runs a job under its lock, unless it has succeeded in this period. The job's ctx ends
// if the lock is lost. A paused process misses that, so it writes only through the Fence.
func (j Jobs) Run(ctx context.Context, name string, period lock.Period, job func(context.Context, Fence) error) error {
	_, err := j.Locks.Once(ctx, name, period, func(ctx context.Context, _ time.Time) error {
		return job(ctx, Fence{jobs: j, job: name, token: j.Locks.Token(ctx, name)})
	})
	return err
}

// Fence is one run's right to write.
type Fence struct {
	jobs  Jobs
	job   string
	token int64
}

// Begin starts a transaction, or returns fence.ErrStale if a later run has committed one.
func (f Fence) Begin(ctx context.Context) (*sql.Tx, error) {
	tx, err := f.jobs.DB.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	if err := f.jobs.guard.Check(ctx, tx, f.job, f.token); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

// Write runs write in a transaction from Begin, and commits it.
func (f Fence) Write(ctx context.Context, write func(*sql.Tx) error) error {
	tx, err := f.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := write(tx); err != nil {
		return err
	}
	return tx.Commit()
}
