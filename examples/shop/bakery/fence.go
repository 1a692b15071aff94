package bakery

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/lock"
)

// ErrFenced refuses the write of a job that has lost its lock to a later run.
var ErrFenced = errors.New("a later run of this job has written")

// Jobs runs each of a shop's jobs on one instance at a time.
type Jobs struct {
	Locks   *lock.Locker
	DB      *sql.DB
	Dialect Dialect
	Shop    string
}

// Run waits for a job's lock, and runs the job under it. The job's ctx ends if
// the lock is lost. A paused process misses that, so it writes only through the Fence.
func (j Jobs) Run(ctx context.Context, name string, job func(context.Context, Fence) error) error {
	// Begin needs a row to update.
	row := []any{[]byte(j.Shop), name}
	if err := insert(ctx, j.DB, "shopcache_demo_job_fences (shop, job)", [][]any{row}, j.Dialect.keepFirst); err != nil {
		return fmt.Errorf("add the job's fence: %w", err)
	}
	return j.Locks.Do(ctx, name, func(ctx context.Context) error {
		return job(ctx, Fence{db: j.DB, shop: j.Shop, job: name, token: j.Locks.Token(ctx, name)})
	})
}

// Fence is one run's right to write.
type Fence struct {
	db        *sql.DB
	shop, job string
	token     int64
}

// Begin starts a transaction, unless a run with a higher token has committed
// one. The fence's row stays locked, so none can before this one ends.
func (f Fence) Begin(ctx context.Context) (*sql.Tx, error) {
	tx, err := f.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	if err := f.raise(ctx, tx); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

func (f Fence) raise(ctx context.Context, tx *sql.Tx) error {
	// The counter is there because MySQL counts only rows that change.
	const update = `UPDATE shopcache_demo_job_fences SET token = ?, writes = writes + 1 WHERE shop = ? AND job = ? AND token <= ?`
	result, err := tx.ExecContext(ctx, update, f.token, []byte(f.shop), f.job, f.token)
	if err != nil {
		return err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return ErrFenced
	}
	return err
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
