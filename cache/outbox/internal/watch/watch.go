// Package watch decides when an outbox looks for its own rows.
//
// Nothing tells it of a commit. So it looks often while one of its transactions may just
// have committed, and not at all otherwise. This is only about speed: the sweep finds
// whatever is missed here.
package watch

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// The pause between looks grows from soonest to latest.
	soonest = 5 * time.Millisecond
	latest  = 50 * time.Millisecond
	// afterEnd is how long the looks go on when a transaction has begun to commit, or rolled back.
	afterEnd = time.Second
	// afterAdd is the same for a transaction whose end cannot be seen.
	afterAdd = 30 * time.Second
	// maxWatched bounds the transactions that are told apart, and also the alarms.
	maxWatched = 4096
)

// List holds what is being waited for. It is safe for concurrent use, with one caller of Await.
type List struct {
	changed service.Signal

	mu      sync.Mutex
	watched map[key]watched
	alarms  []time.Time // in order
	looked  time.Time
}

// key is a transaction, or else the row of one that is no *sql.Tx. The zero key stands for all that found no room.
type key struct {
	tx  *sql.Tx
	row int64
}

type watched struct {
	row   int64     // the last that it wrote
	since time.Time // from when it may be committed; zero while it is known to be open
}

// New returns an empty List.
func New() *List { return &List{changed: service.NewSignal(), watched: map[key]watched{}} }

// Expect notes that a transaction has written a row. tx is nil if it is no *sql.Tx.
func (l *List) Expect(tx *sql.Tx, row int64) {
	defer l.changed.Raise()
	l.mu.Lock()
	defer l.mu.Unlock()
	_, known := l.watched[key{tx: tx}]
	switch full := len(l.watched) >= maxWatched; {
	case tx != nil && (known || !full):
		l.watched[key{tx: tx}] = watched{row: row}
	case !full:
		l.watched[key{row: row}] = watched{row: row, since: time.Now()}
	default:
		l.watched[key{}] = watched{since: time.Now()}
	}
}

// Found ends the wait for the transactions that wrote these rows.
func (l *List) Found(rows map[int64]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.watched, func(_ key, w watched) bool { return rows[w.row] })
}

// Alarm asks for a look a little after d has passed.
func (l *List) Alarm(d time.Duration) {
	defer l.changed.Raise()
	l.mu.Lock()
	defer l.mu.Unlock()
	at := time.Now().Add(d + soonest)
	i, _ := slices.BinarySearchFunc(l.alarms, at, time.Time.Compare)
	if i < len(l.alarms) && l.alarms[i].Sub(at) <= latest {
		return
	}
	l.alarms = slices.Insert(l.alarms, i, at.Add(min(d, latest)))
	l.alarms = l.alarms[:min(len(l.alarms), maxWatched)]
}

// Await returns when it is time to look, or false when ctx ends.
func (l *List) Await(ctx context.Context) bool {
	for service.Sleep(ctx, soonest) {
		look, busy, alarm := l.review(time.Now())
		if look {
			return true
		}
		if busy {
			continue
		}
		select {
		case <-l.changed:
		case <-alarm:
		case <-ctx.Done():
		}
	}
	return false
}

// review reports whether to look now, and otherwise whether any transaction is being watched, and the next alarm.
func (l *List) review(now time.Time) (look, busy bool, alarm <-chan time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for k, w := range l.watched {
		if w.since.IsZero() {
			if !ended(k.tx) {
				continue
			}
			w.since = now
			l.watched[k] = w
		}
		age := now.Sub(w.since)
		if age > afterAdd || k.tx != nil && age > afterEnd {
			delete(l.watched, k)
		}
		look = look || now.Sub(l.looked) >= min(age/2, latest)
	}
	for len(l.alarms) > 0 && !l.alarms[0].After(now) {
		l.alarms, look = l.alarms[1:], true
	}
	if look {
		l.looked = now
	}
	if len(l.alarms) > 0 {
		alarm = time.After(l.alarms[0].Sub(now))
	}
	return look, len(l.watched) > 0, alarm
}

// ended reports whether Commit or Rollback has been called. It offers the transaction a statement
// of no database, which is refused without a word to the driver: with ErrTxDone, or for being foreign.
func ended(tx *sql.Tx) bool {
	return errors.Is(tx.StmtContext(context.Background(), new(sql.Stmt)).Close(), sql.ErrTxDone)
}

// Unwrap returns the *sql.Tx that tx is, or has in a field named Tx, as those of sqlx, bun and GORM do. Otherwise it returns nil.
func Unwrap[T any](tx T) *sql.Tx {
	value := reflect.ValueOf(tx)
	if value.IsValid() && value.Type() != reflect.TypeFor[*sql.Tx]() {
		value = fieldTx(reflect.Indirect(value))
	}
	if !value.IsValid() || !value.CanInterface() {
		return nil
	}
	inner, _ := reflect.TypeAssert[*sql.Tx](value)
	return inner
}

func fieldTx(wrapper reflect.Value) reflect.Value {
	if wrapper.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	field, found := wrapper.Type().FieldByName("Tx")
	if !found {
		return reflect.Value{}
	}
	value, _ := wrapper.FieldByIndexErr(field.Index) // no value, behind a nil pointer
	return value
}
