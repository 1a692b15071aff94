package outbox

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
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
		heads, err := w.table.First(ctx)
		var firsts map[int64]table.Head
		if err == nil {
			firsts = w.survey(ctx, heads)
			err = w.recall(ctx, heads)
		}
		if err != nil {
			_ = w.failed(ctx, fmt.Errorf("sweeping the outbox: %w", err))
		}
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

// recall takes the rows that Outboxes on another Redis have set aside for this one. They are due last,
// so a page that is not full shows whether there are any.
func (w *worker) recall(ctx context.Context, heads []table.Head) error {
	home := w.home.number.Load()
	aside := func(head table.Head) bool { return head.Holder == home }
	if home == 0 || len(heads) < table.PageRows && !slices.ContainsFunc(heads, aside) {
		return nil
	}
	for {
		recalled, err := w.table.Recall(ctx, home, w.id)
		if recalled == 0 || err != nil {
			return err
		}
		w.watch.Alarm(0)
	}
}

// survey returns the first row that is due of each holder, and notes the lag.
func (w *worker) survey(ctx context.Context, heads []table.Head) map[int64]table.Head {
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
