package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/outbox/internal/table"
	"github.com/shopcache/shopcache/internal/errs"
)

// maxRemembered is the number of Refs past which Transact reads them back from the table.
const maxRemembered = 10_000

// Transact runs work in a transaction, commits it, and invalidates what work has given to
// [Outbox.Add] with that tx. No later read through a Loader on the same client gets the old values.
//
// With cache.ErrPending the transaction has committed too, so do not run it again. Redis has yet
// to confirm the invalidations, which stay in the table until it does. With shopcache.ErrOutcomeUnknown
// the commit got no answer. If it went through, it invalidates like any other. If work fails
// or panics, the transaction is rolled back, and its error is returned as it is.
//
// After a deadlock or a serialization failure, work runs again, for up to ten seconds.
// So it must change nothing outside of tx, which has the database's default isolation.
func (o *Outbox) Transact(ctx context.Context, work func(tx *sql.Tx) error) error {
	if !o.svc.Enter() {
		return cache.ErrClosed
	}
	defer o.svc.Leave()
	if work == nil {
		return errs.Wrapf(cache.ErrInvalid, "the function for the transaction is nil")
	}
	var last *attempt
	err := o.worker.table.DB.Transact(ctx, nil, func(tx *sql.Tx) error {
		last = &attempt{holder: o.ids.Add(1), caches: map[courier.Address]bool{}}
		o.attempts.Store(tx, last)
		defer o.attempts.Delete(tx)
		err := work(tx)
		last.finished = err == nil
		return err
	})
	switch {
	case err == nil:
		return pending(last.deliver(ctx, o.worker))
	case errors.Is(err, errs.ErrOutcomeUnknown) && last.finished:
		// The caller may look whether it went through. But the commit could also still be on its
		// way, and a load would then cache the old row again. So the rows stay, for the sweep.
		o.worker.send(ctx, last.asRows(), true)
	}
	return err
}

func (o *Outbox) attemptOf(tx *sql.Tx) *attempt {
	found, _ := o.attempts.Load(tx)
	running, _ := found.(*attempt)
	return running
}

// attempt is one transaction of Transact. It is the holder of its rows, so the worker does not look for them.
type attempt struct {
	holder   int64
	finished bool // only the commit was left

	mu            sync.Mutex
	rows          []table.Row // nil past maxRemembered
	written, refs int
	caches        map[courier.Address]bool
}

func (a *attempt) note(rows []table.Row) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.written += len(rows)
	for _, row := range rows {
		a.refs += row.Refs()
		a.caches[row.Address] = true
	}
	a.rows = append(a.rows, rows...)
	if a.refs > maxRemembered {
		a.rows = nil
	}
}

// asRows returns the rows, or a Clear of their caches if they were too many.
func (a *attempt) asRows() []table.Row {
	if a.refs <= maxRemembered {
		return a.rows
	}
	var clears []table.Row
	for to := range a.caches {
		clears = append(clears, table.Row{Parcel: courier.Parcel{Address: to, All: true}})
	}
	return clears
}

// deliver leaves what fails to the worker and the sweep.
func (a *attempt) deliver(ctx context.Context, w *worker) error {
	if a.refs <= maxRemembered {
		result, _ := w.deliver(ctx, a.rows, pass{own: true, unread: true}) // a row that stays is only delivered again
		return result.failure
	}
	// Rows that could not be read back, or that another process took first, may have
	// left old values in this one's memory.
	seen, err := w.drain(ctx, pass{holder: a.holder, until: ctx, own: true})
	if seen < a.written {
		for _, b := range w.send(ctx, a.asRows(), true) {
			err = cmp.Or(err, b.err)
		}
	}
	return err
}
