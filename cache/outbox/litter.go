package outbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// collectAfter is well below patience, so that no sweep delivers the rows again.
	collectAfter = 50 * time.Millisecond
	// maxLitter is the number of waiting rows past which Transact deletes its own.
	maxLitter = 1000
)

// litter is the rows that Transact has delivered. They are deleted together, so that
// its caller does not wait for a second commit. If that fails, the sweep delivers them again.
type litter struct {
	dropped service.Signal

	mu  sync.Mutex
	ids []int64
}

// drop reports whether there was room.
func (l *litter) drop(ids []int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.ids)+len(ids) > maxLitter {
		return false
	}
	l.ids = append(l.ids, ids...)
	l.dropped.Raise()
	return true
}

func (l *litter) take() (ids []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ids, l.ids = l.ids, nil
	return ids
}

// collectLitter runs until Close begins, which lets it finish its statement.
func (w *worker) collectLitter(svc *service.Service) {
	for {
		select {
		case <-w.litter.dropped:
		case <-svc.Closing.Done():
			return
		}
		service.Sleep(svc.Closing, collectAfter)
		_, _ = w.remove(svc.Stopping, w.litter.take())
	}
}

// remove deletes rows, and reports whether another worker was quicker with some.
func (w *worker) remove(ctx context.Context, ids []int64) (contested bool, err error) {
	deleted, err := w.table.Delete(ctx, ids)
	if err != nil {
		return false, w.failed(ctx, fmt.Errorf("deleting from the outbox: %w", err))
	}
	return deleted < len(ids), nil
}
