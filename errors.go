package shopcache

import "github.com/shopcache/shopcache/internal/errs"

// Each package's error of the same name matches these too, so a handler can map
// the failures of all packages to HTTP statuses in one place.
var (
	// ErrInvalid means that an argument or a Config was refused. Nothing was changed.
	ErrInvalid = errs.ErrInvalid
	// ErrUnavailable means that the call cannot be served now, and may be tried again
	// later. cache.ErrOverloaded, cache.ErrResting, lock.ErrQueueFull and stock.ErrLost match it too.
	ErrUnavailable = errs.ErrUnavailable
	// ErrOutcomeUnknown means that the call may have taken effect, or may yet. Send it
	// again with the same ID.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown
	// ErrClosed is returned by calls after Close.
	ErrClosed = errs.ErrClosed
)
