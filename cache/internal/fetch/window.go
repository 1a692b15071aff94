package fetch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/internal/scope"
)

// hangShare is the part of LoadTimeout after which a shared call may have a key that hangs: a tenth.
const hangShare = 10

// part is one caller's share of a window: the arguments of a load.
type part struct {
	ctx  context.Context
	jobs []*job
	done func()
}

// window is a load that waits for company. Its jobs hold their leases meanwhile, and
// have not begun to load, so an invalidation treats them as if they waited for a slot.
type window struct {
	parts []part
	ids   map[string]bool
	shut  chan struct{} // closed when it takes no more
}

// windows has the one window that is open.
type windows struct {
	mu   sync.Mutex
	open *window
}

// join adds a part, and returns the window if the part is its first. A window that has
// no room for the part, or has one of its keys from another flight, goes at once.
func (s *windows) join(p part) (opened *window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil && !s.open.fits(p) {
		s.shut()
	}
	if s.open == nil {
		opened = &window{ids: map[string]bool{}, shut: make(chan struct{})}
		s.open = opened
	}
	s.open.parts = append(s.open.parts, p)
	for _, j := range p.jobs {
		s.open.ids[j.ID] = true
	}
	if len(s.open.ids) >= ChunkKeys {
		s.shut()
	}
	return opened
}

func (w *window) fits(p part) bool {
	return len(w.ids)+len(p.jobs) <= ChunkKeys && !slices.ContainsFunc(p.jobs, func(j *job) bool { return w.ids[j.ID] })
}

func (s *windows) shut() {
	close(s.open.shut)
	s.open = nil
}

// take shuts the window if it is still open, and returns its parts.
func (s *windows) take(w *window) []part {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == w {
		s.shut()
	}
	return w.parts
}

// mayShare reports whether a load may wait for others, and go with them.
//
// One inside this Loader's own load or commit may not, since it needs its caller's scope
// to tell what that holds. Nor may one that is likely to fail, and take the others with it.
func (f *Fetcher) mayShare(ctx context.Context, jobs []*job) bool {
	if p := jobs[0].purpose; f.source.Window == 0 || p != read && p != background {
		return false
	}
	return !scope.Of(ctx).Within(f.source.owner) && !f.source.rest.Suspects(appendIDs(nil, jobs))
}

// share has the part loaded with the others of its window, on the goroutine of the first.
func (f *Fetcher) share(p part) {
	w := f.windows.join(p)
	if w == nil {
		return
	}
	select {
	case <-time.After(f.source.Window):
	case <-w.shut:
	case <-f.svc.Closing.Done():
	}
	parts := f.windows.take(w)
	if len(parts) > 1 {
		f.cfg.Report.Counts.BatchedMisses.Add(int64(len(w.ids)))
	}
	f.loadParts(parts)
}

// loadParts loads the parts in one call.
func (f *Fetcher) loadParts(parts []part) {
	p := parts[0]
	if len(parts) == 1 {
		f.loadNow(p.ctx, p.jobs, p.done, nil)
		return
	}

	var jobs []*job
	for _, p := range parts {
		jobs = append(jobs, p.jobs...)
	}
	// The load is not inside whatever load its first caller happens to be in.
	ctx, cancel := context.WithCancel(scope.Outside(p.ctx))
	done := func() {
		cancel()
		for _, p := range parts {
			p.done()
		}
	}
	f.loadNow(ctx, jobs, done, &sharedCall{f: f, parts: parts, began: time.Now(), cancel: cancel, ended: make(chan struct{})})
}

// sharedCall is the load of a window with several parts. One caller's bad key must not fail the others.
// So if the call fails or hangs, it is divided, until the part with that key is loaded by itself.
type sharedCall struct {
	f      *Fetcher
	parts  []part
	began  time.Time
	cancel context.CancelFunc
	// The answer may come just as the call is given up. Whoever is first ends it, and has the jobs.
	taken atomic.Bool
	ended chan struct{}
}

func (c *sharedCall) take() bool {
	first := !c.taken.Swap(true)
	if first {
		close(c.ended)
	}
	return first
}

// answered reports whether the jobs are to be settled with the source's answer.
func (c *sharedCall) answered(useless bool) bool {
	if useless {
		c.giveUp()
		return false
	}
	return c.take()
}

func (c *sharedCall) giveUp() {
	if !c.take() {
		return
	}
	c.cancel()
	// A call for each part could find no slot in time, so a quick failure is narrowed down in
	// steps. After a slow one, each step would keep the healthy keys waiting as long again.
	size := 1
	if time.Since(c.began) < c.f.source.Timeout/hangShare {
		size = c.f.pieceSize(len(c.parts))
	}
	for parts := range slices.Chunk(c.parts, size) {
		c.f.svc.Go(func() { c.f.loadParts(parts) })
	}
}

// watch gives up a call that takes long while the source is quick with one of its keys. If the
// source is slow for all, the call stays, since many calls in its place would make that worse.
func (c *sharedCall) watch() {
	patience := c.f.source.Timeout / hangShare
	for _, p := range c.parts[:min(maxProbes, len(c.parts))] {
		select {
		case <-time.After(patience):
		case <-c.ended:
			return
		}
		began := time.Now()
		c.f.probe(p.ctx, p.jobs[0].Key, func(worked bool) {
			if worked && time.Since(began) < patience/2 {
				c.giveUp()
			}
		})
	}
}
