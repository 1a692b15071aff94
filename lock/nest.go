package lock

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/internal/errs"
)

// nest returns a Lock inside this one. It returns neither a Lock nor an error if this one has ended.
func (l *Lock) nest(ctx context.Context, k kind, wait bool) (*Lock, error) {
	if ctx.Err() != nil || l.ctx.Err() != nil {
		return nil, ctx.Err()
	}
	switch {
	case k.job:
		return nil, errs.Wrapf(ErrInvalid, "Once takes the lock on its key, and ctx holds that already")
	case k.limit < l.kind.limit:
		return nil, errs.Wrapf(ErrInvalid, "ctx shares this lock among up to %d, and cannot narrow that to %d; release it first", l.kind.limit, k.limit)
	}

	// One share of a semaphore must not let many goroutines work at once. Readers may.
	needsTurn := !k.reads || !l.kind.reads
	if needsTurn {
		if got, err := l.takeTurn(ctx, wait); !got {
			return nil, err
		}
	}
	nested := &Lock{name: l.name, kind: l.kind, token: l.token, lease: l.lease, outer: l, hasTurn: needsTurn}
	nested.ctx = lockContext{values: context.WithoutCancel(ctx), lock: nested}
	nested.ctx.Context, nested.end = context.WithCancel(&l.ctx)
	return nested, nil
}

func (l *Lock) takeTurn(ctx context.Context, wait bool) (bool, error) {
	l.turnOnce.Do(func() { l.turn = make(chan struct{}, 1) })
	select {
	case l.turn <- struct{}{}:
	default:
		if !wait {
			return false, ErrHeld
		}
		select {
		case l.turn <- struct{}{}:
		case <-ctx.Done():
			return false, ctx.Err()
		case <-l.ctx.Done():
			return false, ctx.Err()
		}
	}
	if l.ctx.Err() != nil {
		return false, ctx.Err()
	}
	return true, nil
}

func (l *Lock) releaseNested() error {
	ended := l.ctx.Err() != nil
	l.end()
	if l.hasTurn {
		<-l.outer.turn
	}
	cause := context.Cause(&l.ctx)
	if errors.Is(cause, ErrNotHeld) {
		return cause
	}
	if ended {
		return ErrNotHeld // an outer Lock was released first
	}
	return nil
}
