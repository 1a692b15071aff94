package cache

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

// placeWait is how long a load waits for a place under MaxLoads.
const placeWait = time.Second

var errExited = errors.New("its goroutine exited")

// rows is the answer of Load, or of LoadMany.
type rows[K comparable, V any] struct {
	one   V
	found bool
	many  map[K]V
}

func (r rows[K, V]) get(key K) (V, bool) {
	if r.found {
		return r.one, true
	}
	value, found := r.many[key]
	return value, found
}

// takePlace waits for a place under MaxLoads, and reports whether it took one.
// A sponsored load needs none.
func (l *Loader[K, V]) takePlace(flights []*flight[K, V]) (bool, error) {
	sponsored := func() bool {
		return slices.ContainsFunc(flights, func(f *flight[K, V]) bool { return f.sponsored.Load() })
	}
	if sponsored() {
		return false, nil
	}
	select {
	case l.places <- struct{}{}:
		return true, nil
	default:
	}

	poke, patience := l.flights.listen(flights), time.After(placeWait)
	for !sponsored() {
		select {
		case l.places <- struct{}{}:
			return true, nil
		case <-poke:
		case <-l.closing.Done():
			return false, ErrClosed
		case <-patience:
			l.counters.overloads.Add(1)
			return false, fmt.Errorf("%w: %s has had %d running for %v (MaxLoads)", ErrOverloaded, l.cfg.Name, l.cfg.MaxLoads, placeWait)
		}
	}
	return false, nil
}

// readSource calls Load or LoadMany, and returns by LoadTimeout even if that
// call does not. The place stays taken until it does, since the source is busy.
func (l *Loader[K, V]) readSource(ctx context.Context, flights []*flight[K, V], hasPlace bool) (rows[K, V], error) {
	ids := make([]string, len(flights))
	for i, f := range flights {
		ids[i] = f.id
	}
	ctx, scope := l.enter(ctx, ids, true)
	ctx, cancel := context.WithTimeout(ctx, l.cfg.LoadTimeout)
	defer cancel()

	type answer struct {
		rows rows[K, V]
		err  error
	}
	answered := make(chan answer, 1)
	began := time.Now()
	l.counters.loads.Add(1)
	l.pool.Go(func() {
		a := answer{err: errExited}
		defer func() {
			scope.ended.Store(true)
			if hasPlace {
				<-l.places
			}
			answered <- a
		}()
		a.rows, a.err = l.callSource(ctx, flights)
	})

	var a answer
	select {
	case a = <-answered:
	case <-ctx.Done():
		a.err = fmt.Errorf("no answer within %v (LoadTimeout): %w", l.cfg.LoadTimeout, ctx.Err())
	case <-l.aborting.Done():
		a.err = ErrClosed
	}
	l.counters.loadTime.Add(int64(time.Since(began)))
	if a.err == nil {
		return a.rows, nil
	}
	l.counters.loadErrors.Add(1)
	if p, ok := errors.AsType[*panicError](a.err); ok {
		l.logger.ErrorContext(ctx, "a load panicked", "key", ids[0], "stack", p.stack)
	}
	return rows[K, V]{}, fmt.Errorf("cache: loading %s: %w", l.cfg.Name, a.err)
}

func (l *Loader[K, V]) callSource(ctx context.Context, flights []*flight[K, V]) (r rows[K, V], err error) {
	defer recoverAs(&err, "the load")
	if len(flights) == 1 && l.cfg.Load != nil {
		value, err := l.cfg.Load(ctx, flights[0].key)
		if errors.Is(err, ErrNotFound) {
			return r, nil
		}
		return rows[K, V]{one: value, found: true}, err
	}
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.key
	}
	r.many, err = l.cfg.LoadMany(ctx, keys)
	return r, err
}

// panicError is a panic in the application's code, on a goroutine that is not the application's.
type panicError struct {
	cause error
	stack string
}

func (e *panicError) Error() string { return e.cause.Error() }

func recoverAs(err *error, where string) {
	if r := recover(); r != nil {
		*err = &panicError{cause: fmt.Errorf("panic in %s: %v", where, r), stack: string(debug.Stack())}
	}
}
