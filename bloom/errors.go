package bloom

import (
	"errors"

	"github.com/shopcache/shopcache/internal/errs"
)

var (
	// ErrPending means that Redis has not confirmed an Add. It holds on this
	// instance, and is being retried; others may say "absent" meanwhile.
	ErrPending = errors.New("bloom: add pending")
	// ErrUnavailable means that Redis failed or refused during a Rebuild. It wraps the cause.
	ErrUnavailable = errs.New("bloom: unavailable", errs.ErrUnavailable)
	// ErrUnreadable means that the stored filter is damaged or from a later release.
	// It was left alone. To start afresh, delete the key bloom:{<Name>}:settings.
	ErrUnreadable = errors.New("bloom: the stored filter is in an unknown format")
	// ErrInvalid means that an argument or the Config was refused. Nothing was changed.
	ErrInvalid = errs.New("bloom: invalid argument", errs.ErrInvalid)
	// ErrClosed is returned by calls after Close, and by those that it cuts short.
	ErrClosed = errs.New("bloom: closed", errs.ErrClosed)

	errDamaged = errors.New("a chunk of the stored filter has the wrong size; a Rebuild replaces it")
	errChanged = errors.New("the stored filter was changed or evicted meanwhile")
)

// redisFailed makes an error ErrUnavailable, unless Redis answered with something unreadable.
func redisFailed(err error) error {
	if errors.Is(err, ErrUnreadable) {
		return err
	}
	return errs.Wrap(ErrUnavailable, err)
}
