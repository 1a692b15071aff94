package watch

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// empty is a database that has only transactions.
type empty struct{ driver.Conn }

func (e empty) Connect(context.Context) (driver.Conn, error) { return e, nil }
func (e empty) Begin() (driver.Tx, error)                    { return e, nil }
func (empty) Driver() driver.Driver                          { return nil }
func (empty) Close() error                                   { return nil }
func (empty) Commit() error                                  { return nil }
func (empty) Rollback() error                                { return nil }

func begin(t *testing.T) *sql.Tx {
	db := sql.OpenDB(empty{})
	t.Cleanup(func() { _ = db.Close() })
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	return tx
}

// looks returns the times of the looks within a span, from its start.
func looks(t *testing.T, l *List, span time.Duration) (at []time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), span)
	defer cancel()
	for began := time.Now(); l.Await(ctx); {
		at = append(at, time.Since(began))
	}
	return at
}

func assertPrompt(t *testing.T, at []time.Duration, until time.Duration) {
	t.Helper()
	var last time.Duration
	for _, look := range at {
		assert.LessOrEqual(t, look-last, 55*time.Millisecond)
		last = look
	}
	assert.InDelta(t, until, last, float64(55*time.Millisecond))
}

func TestLooksFollowTheEndOfATransactionOfAnyLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, tx := New(), begin(t)
		assert.Empty(t, looks(t, l, time.Hour))
		l.Expect(tx, 1)
		assert.Empty(t, looks(t, l, time.Minute))
		require.NoError(t, tx.Commit())
		assertPrompt(t, looks(t, l, time.Hour), afterEnd)
	})
}

func TestLooksGoOnForATransactionThatCannotBeSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		l.Expect(nil, 1)
		assertPrompt(t, looks(t, l, time.Hour), afterAdd)

		l.Expect(nil, 2)
		l.Found(map[int64]bool{2: true})
		assert.Empty(t, looks(t, l, time.Hour))
	})
}

func TestListIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, found := New(), map[int64]bool{}
		for row := range int64(2 * maxWatched) {
			l.Expect(nil, row+1)
			l.Alarm(time.Duration(row+2) * time.Hour)
			found[row+1] = true
		}
		assert.Len(t, l.watched, maxWatched+1)
		assert.Len(t, l.alarms, maxWatched)
		l.Found(found)
		assertPrompt(t, looks(t, l, time.Hour), afterAdd)
	})
}

func TestAlarmsThatAreCloseTogetherRingOnceAndNotEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		l.Alarm(time.Second)
		l.Alarm(time.Second + 20*time.Millisecond)
		at := looks(t, l, time.Hour)
		require.Len(t, at, 1)
		assert.InDelta(t, 1060*time.Millisecond, at[0], float64(40*time.Millisecond))
	})
}

func TestUnwrap(t *testing.T) {
	type embeds struct{ *sql.Tx }
	type behindInterface struct{ Tx driver.Tx }
	tx := new(sql.Tx)
	for _, wrapper := range []any{tx, embeds{tx}, &embeds{tx}, &behindInterface{tx}, struct{ *embeds }{&embeds{tx}}} {
		assert.Same(t, tx, Unwrap(wrapper), "%T", wrapper)
	}
	for _, other := range []any{nil, 1, (*embeds)(nil), behindInterface{}, struct{ *embeds }{}, struct{ tx *sql.Tx }{tx}} {
		assert.Nil(t, Unwrap(other), "%T", other)
	}
}
