package lock

import (
	"context"
	"errors"
)

// nest takes this Lock's turn for a nested one. It returns neither a Lock nor an
// error if this one has ended.
func (l *Lock) nest(ctx context.Context, wait bool) (*Lock, error) {
	if ctx.Err() != nil || l.ctx.Err() != nil {
		return nil, ctx.Err()
	}
	l.turnOnce.Do(func() { l.turn = make(chan struct{}, 1) })
	select {
	case l.turn <- struct{}{}:
	default:
		if !wait {
			return nil, ErrHeld
		}
		select {
		case l.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-l.ctx.Done():
			return nil, ctx.Err()
		}
	}
	if l.ctx.Err() != nil {
		return nil, ctx.Err()
	}

	nested := &Lock{name: l.name, token: l.token, lease: l.lease, outer: l}
	nested.ctx = lockContext{values: context.WithoutCancel(ctx), lock: nested}
	nested.ctx.Context, nested.end = context.WithCancel(&l.ctx)
	return nested, nil
}

func (l *Lock) releaseNested() error {
	ended := l.ctx.Err() != nil
	l.end()
	<-l.outer.turn
	cause := context.Cause(&l.ctx)
	if errors.Is(cause, ErrNotHeld) {
		return cause
	}
	if ended {
		return ErrNotHeld // an outer Lock was released first
	}
	return nil
}
