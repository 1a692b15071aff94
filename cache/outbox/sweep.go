package outbox

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/cache/outbox/internal/table"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	sweepEvery = time.Second
	// patience is how long a holder's first row must be seen to stay before its rows are taken over.
	patience = 500 * time.Millisecond
)

// sweep delivers the rows that their holders do not, until ctx ends.
//
// A row's age cannot tell whether its holder is alive, since its transaction may have been open
// for long. But a holder takes its rows in the order in which the sweep sees them. So while it,
// or whoever stands in for it, gets on, its first row is another one at each sweep.
func (w *worker) sweep(ctx context.Context) {
	var before map[int64]table.Head
	for {
		firsts := w.survey(ctx)
		for holder, first := range firsts {
			switch {
			case holder == w.id:
				w.watch.Alarm(0)
			case before[holder] == first:
				_, _ = w.drain(ctx, pass{holder: holder, until: ctx, taken: true}) // it has logged any failure
			}
		}
		before = firsts

		pause := sweepEvery
		if len(firsts) > 0 {
			pause = patience
		}
		// The random part keeps instances from sweeping in step.
		if !service.Sleep(ctx, pause+rand.N(pause/5)) {
			return
		}
	}
}

// survey returns the first row that is due of each holder, and notes the lag.
func (w *worker) survey(ctx context.Context) map[int64]table.Head {
	heads, err := w.table.First(ctx)
	if err != nil {
		_ = w.failed(ctx, fmt.Errorf("reading the outbox: %w", err))
		return nil
	}
	now, firsts := w.now(), map[int64]table.Head{}
	oldest := now
	for _, head := range heads {
		if _, known := firsts[head.Holder]; !known && head.Due <= now {
			firsts[head.Holder] = head
		}
		if head.Sent == 0 {
			oldest = min(oldest, head.Written)
		}
	}
	w.counts.lag.Store(now - oldest)
	if now-oldest < retryAfter.Milliseconds() {
		w.trouble.Note(ctx, nil)
	}
	return firsts
}
