package follow

import (
	"time"

	"github.com/shopcache/shopcache/internal/errs"
)

// The errors of Open. None holds a password.
var (
	// ErrInvalid means that the Config or the database's address was refused.
	ErrInvalid = errs.New("follow: invalid argument", errs.ErrInvalid)
	// ErrSetup means that the database lacks a setting, a right or a column that the
	// follower needs. The message has the statement that mends it.
	ErrSetup = errs.New("follow: the database is not set up for it", errs.ErrInvalid)
	// ErrUnavailable means that the database did not answer, or refused the user. It wraps the cause.
	ErrUnavailable = errs.New("follow: unavailable", errs.ErrUnavailable)
)

// Follower works in the background until it is closed, and outlasts outages of the
// database and of Redis. It is safe for concurrent use.
type Follower interface {
	// Stats returns the counts since Open, and the present state.
	Stats() Stats
	// Close stops within five seconds, and lets another follower take over. The client and
	// the Caches stay open. A second Close returns nil.
	Close() error
}

// Stats is a snapshot of one Follower.
type Stats struct {
	Rows          int64 // changed rows that were mapped
	Clears        int64 // times that a table's caches were cleared
	Interruptions int64 // times that it failed, and went back to the saved position

	// Working is true for the one follower that reads the database's changes.
	Working bool
	// Lag is the age of the oldest commit that it has yet to invalidate, or how long it has been
	// failing. It compares the database's clock with ours, and MySQL's counts whole seconds.
	Lag time.Duration
	// Misconfigured is true while something holds that would give Open an ErrSetup. The log names it.
	Misconfigured bool
	// RetainedBytes is how much WAL PostgreSQL keeps for the slot. It is zero unless Working.
	RetainedBytes int64
}
