package fetch

import (
	"context"
	"errors"
	"sync"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/cache/internal/scope"
)

// Commit changes a row, and returns its new value.
type Commit func(context.Context) (any, error)

// Write runs commit once, and then stores its value or invalidates the key.
//
// It takes the lease first, from whoever holds it. Two writers may commit in one order
// and reach Redis in the other. But the later to take the lease has defeated the
// earlier one's fill, and that one then invalidates, so neither value stays wrongly.
func (f *Fetcher) Write(ctx context.Context, key entry.Key, commit Commit) (err error) {
	lease, view, leased := f.seize(ctx, key.ID)
	tags := f.tagsFrom(view)
	if leased {
		f.leases.Keep(key.ID, lease, f.source.Timeout)
		defer f.leases.Drop(lease)
	}

	// A commit that fails or panics may have changed the row all the same.
	var committed, filled, suspect bool
	defer func() {
		var pending error
		if filled {
			pending = f.cfg.Bus.Replaced(ctx, key.ID, suspect)
		} else {
			pending = f.cfg.Bus.Changed(ctx, []string{key.ID})
		}
		if committed {
			err = pending
		}
	}()

	value, inside, err := f.runCommit(ctx, key.ID, commit)
	if errors.Is(err, cacheerr.ErrPending) {
		return failedCommit{err}
	}
	if err != nil {
		return err
	}
	committed = true
	if inside.Degraded() {
		return nil
	}
	// Only the encoding is kept, so the value stays the caller's. One that would not
	// survive the codec is loaded by its next reader.
	fill, panicked := f.encode(ctx, key, &entry.Row{Found: true, Value: value}, inside.Basis(), tags)
	if panicked == nil && leased && !f.cfg.Bus.IsPending(key.ID) {
		fill.Mark = view.Mark()
		filled, suspect = f.cfg.Redis.Replaced(ctx, key.ID, f.cfg.Redis.Fill(key.ID, lease, fill, true))
	}
	return nil
}

// seize takes the id's lease, and returns its token and the view from before it.
func (f *Fetcher) seize(ctx context.Context, id string) (lease string, view *generation.View, ok bool) {
	if ctx.Err() != nil {
		return "", nil, false
	}
	view, err := f.cfg.Redis.View(ctx, false)
	if err != nil {
		return "", nil, false
	}
	lease = view.Token()
	return lease, view, f.cfg.Redis.Seize(id, lease).Wait(ctx).Error() == nil
}

func (f *Fetcher) runCommit(ctx context.Context, id string, commit Commit) (any, *scope.Scope, error) {
	f.commits.add(id, 1)
	defer f.commits.add(id, -1)
	f.cfg.Memory.Outdate(id)
	ctx, inside := scope.Enter(insist(ctx), f.cfg.Redis.Origin(), []string{id}, false)
	defer inside.End()
	value, err := commit(ctx)
	return value, inside, err
}

// commits counts the running commits of each id. While there are any, the id
// stays out of process memory, where a Get inside the commit would find it.
type commits struct {
	mu  sync.Mutex
	ids map[string]int
}

func (c *commits) add(id string, delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ids[id] += delta
	if c.ids[id] == 0 {
		delete(c.ids, id)
	}
}

func (c *commits) running(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ids[id] > 0
}

// failedCommit is the error of a commit that itself matches ErrPending, from
// some other invalidation. It hides that one match, since ErrPending from Write
// tells the caller that the commit went through.
type failedCommit struct{ cause error }

func (e failedCommit) Error() string { return e.cause.Error() }

func (e failedCommit) As(target any) bool { return errors.As(e.cause, target) }

func (e failedCommit) Is(target error) bool {
	return !errors.Is(target, cacheerr.ErrPending) && errors.Is(e.cause, target)
}
