package cache

import (
	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/internal/errs"
)

var (
	// ErrNotFound means that there is no such row. Load returns it, and Get passes it on.
	ErrNotFound = cacheerr.ErrNotFound
	// ErrOverloaded means that the source is at MaxLoads or MaxFleetLoads and there is nothing to serve instead.
	// It is also returned when 262,144 keys are being fetched at once.
	ErrOverloaded = cacheerr.ErrOverloaded
	// ErrResting means that the source was not asked, because it keeps failing: five times in a
	// row for this key, or for twenty different loads in a row and then for a key that had a row
	// before. An instance that has yet to see any row waits for 200 such loads instead.
	// The error also matches the last failure. What rests is tried again at least twice a second while
	// it is read, and one success ends the rest. So does an invalidation of the one key that rests.
	ErrResting = cacheerr.ErrResting
	// ErrPending means that Redis has not confirmed an invalidation. The Loader
	// keeps retrying, and until then does not trust Redis for those keys. Other
	// instances may serve the old value meanwhile.
	ErrPending = cacheerr.ErrPending
	// ErrUnavailable means that Redis failed a call that has no use without it, such
	// as Warm or Inspect. Reads and invalidations never return it.
	ErrUnavailable = cacheerr.ErrUnavailable
	// ErrClosed is returned by calls after Close.
	ErrClosed = cacheerr.ErrClosed
	// ErrInvalid means that a key, a batch or a Config was refused. Nothing was changed.
	ErrInvalid = cacheerr.ErrInvalid
)

func invalid(format string, args ...any) error {
	return errs.Wrapf(ErrInvalid, format, args...)
}
