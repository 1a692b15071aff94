package fetch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/cache/internal/scope"
)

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
	if f.source.Window == 0 || jobs[0].purpose == warm || jobs[0].purpose == forced {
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
	if len(parts) == 1 {
		f.loadNow(p.ctx, p.jobs, p.done, nil)
		return
	}

	var jobs []*job
	for _, p := range parts {
		jobs = append(jobs, p.jobs...)
	}
	f.cfg.Report.Counts.BatchedMisses.Add(int64(len(jobs)))
	done := func() {
		for _, p := range parts {
			p.done()
		}
	}
	// One caller's bad key must not fail the others. So after a failure each part
	// is loaded by itself, with its own ctx, as it would have been without a window.
	apart := func() {
		for _, p := range parts {
			f.svc.Go(func() { f.loadNow(p.ctx, p.jobs, p.done, nil) })
		}
	}
	// The load is not inside whatever load its first caller happens to be in.
	f.loadNow(scope.Outside(p.ctx), jobs, done, apart)
}
