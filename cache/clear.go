package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Clear invalidates every key of this cache, and empties every instance's
// memory. It scans each primary, so it is not atomic, and takes time in
// proportion to all the keys in Redis. It fails as Invalidate does.
//
// It adds nothing to the Filter: rebuild that if rows were inserted.
func (l *Loader[K, V]) Clear(ctx context.Context) error { return l.clearCalled(ctx, l.keys.prefix) }

// InvalidatePrefix is Clear for the keys whose spelling starts with prefix, which
// is plain text and not a pattern. It costs the same scan, and empties every
// instance's memory too; other keys come back from Redis.
func (l *Loader[K, V]) InvalidatePrefix(ctx context.Context, prefix string) error {
	switch {
	case prefix == "":
		return invalid("the prefix is empty; Clear invalidates every key")
	case len(prefix) > maxKeyBytes:
		return invalid("the prefix has %d bytes; the limit is %d", len(prefix), maxKeyBytes)
	}
	return l.clearCalled(ctx, l.keys.id(prefix))
}

func (l *Loader[K, V]) clearCalled(ctx context.Context, start string) error {
	if !l.svc.Enter() {
		return ErrClosed
	}
	defer l.svc.Leave()
	defer l.repeats.add(repeat{start: start})
	return l.clear(ctx, start)
}

// clear invalidates the ids with the given start, or leaves that pending.
func (l *Loader[K, V]) clear(ctx context.Context, start string) error {
	defer l.forgetAll()
	swept := map[string]bool{}
	if err := l.sweep(ctx, start, swept); err != nil {
		l.pending.addClear(start, swept)
		l.trace(ctx, "clear", start, "pending")
		return fmt.Errorf("%w: clear: %w", ErrPending, err)
	}
	l.trace(ctx, "clear", start, "done")
	return nil
}

// sweep scans the primaries that are not in swept, and adds them. That way a
// retry for one dead primary does not keep emptying the others.
func (l *Loader[K, V]) sweep(ctx context.Context, start string, swept map[string]bool) error {
	layout, err := l.redis.Refresh(ctx)
	if err != nil {
		return err
	}
	var failure error
	for _, primary := range layout {
		name := fmt.Sprint(primary) // with its slots: one that gained some is swept again
		if swept[name] {
			continue
		}
		err := l.redis.Scan(ctx, primary, patternFor(start), func(ids []string) error {
			ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, start) })
			_, err := sendEach(ctx, ids, l.redis.unlink)
			return err
		})
		swept[name], failure = err == nil, cmp.Or(failure, err)
	}
	if failure != nil {
		return failure
	}
	after, err := l.redis.Refresh(ctx)
	if err != nil {
		return err
	}
	if !after.Equal(layout) {
		return errors.New("the cluster changed during the scan")
	}
	return l.redis.announceClear(l.redis.KeyOn(layout[0])).Wait(ctx).Error()
}
