// Package engine is all of a follower that does not depend on the database.
//
// A change passes three goroutines. The Database's Stream reads and maps it. The first pass holds it
// until its commit is visible, and invalidates it. The second pass repeats that after a delay,
// if one is wanted, and only then saves the position. Every failure is treated as a crash: the work
// in hand is dropped, and the next attempt starts from the saved position.
package engine

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/internal/errs"
)

// QueryTimeout bounds one short query.
const QueryTimeout = 5 * time.Second

var (
	// ErrLost means that the stream cannot go on from the saved position.
	ErrLost = errors.New("the saved position is gone")
	// ErrNoPosition is the cause of the clear at a first start.
	ErrNoPosition = errors.New("there is no saved position")
	// ErrNoTable is an ErrSetup only at the start. Later, the table may be on its way back.
	ErrNoTable = errors.New("the table does not exist")
)

// Setupf returns an error that waiting does not cure.
func Setupf(format string, args ...any) error { return errs.Wrapf(follow.ErrSetup, format, args...) }

// Database is the part of a follower that knows one kind of server. It is safe for concurrent use.
type Database interface {
	// Address tells apart servers that have the same tables.
	Address() string
	// Check checks the server, the user and the tables, and fills in each Schema that is empty.
	Check(ctx context.Context, tables []*Table, logger *slog.Logger) error
	// Recheck checks a table whose definition may have changed.
	Recheck(ctx context.Context, t *Table) error
	// Stream sends changes to the feed until something fails or ctx ends.
	Stream(ctx context.Context, feed *Feed) error
	// Visible returns a test for the commits that a query would see from now on.
	Visible(ctx context.Context) (func(Commit) bool, error)
	// Keys reads the Key column of every row, for the rebuild of a filter.
	Keys(ctx context.Context, t *Table) iter.Seq2[string, error]
	Close() error
}

// Commit names a transaction, in a way that is up to the Database. The zero Commit is visible.
type Commit struct {
	Series string
	Number uint64
}

// Position is a place in the stream. It is compared with ==, and stored as JSON.
type Position interface{ String() string }

// Feed is what one attempt gives its Stream.
type Feed struct {
	Tables   []*Table
	Bookmark Bookmark
	// Lost is the ErrLost with which the attempt before this one ended, or nil.
	Lost error
	// Changes takes the changes in the order of their commits. It blocks while too much is waiting.
	Changes chan<- Change

	follower *Follower
	done     atomic.Pointer[Position]
}

// Started says that the stream has begun.
func (f *Feed) Started(from Position) {
	f.follower.counts.working.Store(true)
	f.follower.counts.behindSince(time.Time{})
	f.follower.note(nil, nil)
	f.follower.logger.Info("following", "from", from.String(), "position_key", f.Bookmark.Key)
}

// Done returns the position up to which all is dealt with, or nil. The Bookmark has it, unless Redis refused.
func (f *Feed) Done() Position {
	if done := f.done.Load(); done != nil {
		return *done
	}
	return nil
}

// Retains reports how many bytes of its log the server keeps for this follower.
func (f *Feed) Retains(bytes int64) { f.follower.counts.retained.Store(bytes) }
