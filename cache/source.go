package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

// placeWait is how long a load waits for a place under MaxLoads.
const placeWait = time.Second

var (
	errExited    = errors.New("its goroutine exited")
	errRespelled = errors.New("what its key points to was changed meanwhile")
)

// answer is what one call of Load or LoadMany gave.
type answer[V any] struct {
	rows     []row[V] // the Loader's own copies, one for each flight
	degraded bool     // they were built on a stale value or a Fallback
	err      error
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
		case <-l.svc.Closing.Done():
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
func (l *Loader[K, V]) readSource(ctx context.Context, flights []*flight[K, V], hasPlace bool) (answer[V], error) {
	ids := make([]string, len(flights))
	for i, f := range flights {
		ids[i] = f.id
	}
	ctx, scope := enterScope(ctx, l.redis.origin, ids, true)
	ctx, cancel := context.WithTimeout(ctx, l.cfg.LoadTimeout)
	defer cancel()

	answered := make(chan answer[V], 1)
	began := time.Now()
	l.counters.loads.Add(1)
	l.svc.Go(func() {
		a := answer[V]{err: errExited}
		defer func() {
			scope.end()
			a.degraded = scope.degraded.Load()
			if hasPlace {
				<-l.places
			}
			answered <- a
		}()
		a.rows, a.err = l.callSource(ctx, flights)
		l.alarms.panicked(ctx, "a load", ids[0], a.err)
	})

	var a answer[V]
	select {
	case a = <-answered:
	case <-ctx.Done():
		a.err = fmt.Errorf("no answer within %v (LoadTimeout): %w", l.cfg.LoadTimeout, ctx.Err())
	case <-l.svc.Stopping.Done():
		a.err = ErrClosed
	}
	l.counters.loadTime.Add(int64(time.Since(began)))
	if a.err == nil {
		return a, nil
	}
	l.counters.loadErrors.Add(1)
	return answer[V]{}, l.loadError(a.err)
}

func (l *Loader[K, V]) loadError(cause error) error {
	return fmt.Errorf("cache: loading %s: %w", l.cfg.Name, cause)
}

// callSource copies the rows at once, since the source may keep and change what it returned.
func (l *Loader[K, V]) callSource(ctx context.Context, flights []*flight[K, V]) (rows []row[V], err error) {
	defer service.Recover(&err, "the load")
	if len(flights) == 1 && l.cfg.Load != nil {
		rows, err = l.callLoad(ctx, flights[0].key)
	} else {
		rows, err = l.callLoadMany(ctx, flights)
	}
	if err != nil {
		return nil, err
	}
	for i, f := range flights {
		if l.respelled(f.key, l.keys.spelled(f.id)) {
			return nil, errRespelled
		}
		if rows[i].found {
			rows[i].value = l.custody.take(rows[i].value)
		}
	}
	return rows, nil
}

func (l *Loader[K, V]) callLoad(ctx context.Context, key K) ([]row[V], error) {
	value, err := l.cfg.Load(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return []row[V]{{}}, nil
	}
	return []row[V]{{found: true, value: value}}, err
}

// callLoadMany matches rows to flights by their keys, or else by their keys'
// spelling: asked for "CAKE", a table may answer with its own "cake".
func (l *Loader[K, V]) callLoadMany(ctx context.Context, flights []*flight[K, V]) ([]row[V], error) {
	keys := make([]K, len(flights))
	for i, f := range flights {
		keys[i] = f.key
	}
	byKey, err := l.cfg.LoadMany(ctx, keys)
	if err != nil {
		return nil, err
	}
	var byID map[string]V
	rows := make([]row[V], len(flights))
	for i, f := range flights {
		r := &rows[i]
		if r.value, r.found = byKey[f.key]; r.found {
			continue
		}
		if byID == nil {
			byID = l.spellRows(byKey)
		}
		r.value, r.found = byID[f.id]
	}
	return rows, nil
}

// spellRows leaves out a row whose key has no spelling, since nobody can have asked for it.
func (l *Loader[K, V]) spellRows(byKey map[K]V) map[string]V {
	byID := make(map[string]V, len(byKey))
	for key, value := range byKey {
		if id, err := l.id(key); err == nil {
			byID[id] = value
		}
	}
	return byID
}
