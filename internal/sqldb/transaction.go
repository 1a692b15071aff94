package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// retryFor is how long after the first conflict new attempts may begin.
	retryFor     = 10 * time.Second
	firstPause   = 2 * time.Millisecond
	longestPause = 200 * time.Millisecond
)

// CheckTx refuses what is plainly not a caller's open transaction.
func CheckTx(tx Execer) error {
	if own, ok := tx.(*sql.Tx); tx == nil || ok && own == nil {
		return errors.New("the transaction is nil")
	}
	if _, isPool := tx.(interface{ SetMaxOpenConns(int) }); isPool {
		return fmt.Errorf("a %T is not a transaction", tx)
	}
	return nil
}

// Retry calls attempt again while it fails with a [Conflict], for up to ten seconds.
// attempt is a whole transaction, or statements outside of one.
func Retry(ctx context.Context, attempt func() error) error {
	err := attempt()
	deadline := time.Now().Add(retryFor)
	for pause := firstPause; Conflict(err) && time.Now().Before(deadline); pause = min(2*pause, longestPause) {
		// The pause is random, so that two rivals do not meet again.
		if !service.Sleep(ctx, rand.N(pause)) {
			return ctx.Err()
		}
		err = attempt()
	}
	return err
}

// Transact runs work in a transaction and commits it, under [Retry], so work may run
// several times. It returns work's error as it is, and rolls back after a panic too.
// If a commit fails in a way that leaves its outcome open, the error matches
// errs.ErrOutcomeUnknown. options may be nil.
func (db DB) Transact(ctx context.Context, options *sql.TxOptions, work func(*sql.Tx) error) error {
	return Retry(ctx, func() error {
		tx, err := db.Pool.BeginTx(ctx, options)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := work(tx); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		err = tx.Commit()
		if Conflict(err) || Refused(err) {
			return err
		}
		return errs.Wrap(errs.ErrOutcomeUnknown, err)
	})
}
