// Package batch lets concurrent calls share a round trip. A call goes out at
// once while the line is idle; calls that find it busy travel together.
//
// Batches are sent on goroutines of their own, so a caller can always leave at
// its deadline, even while the Redis client ignores its context.
package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ErrNotSent marks the failure of an item that never left this process.
var ErrNotSent = errors.New("not sent")

var errFull = fmt.Errorf("%w: too many calls are waiting", ErrNotSent)

// Config describes a Queue. Every field but Ripe, Patience and OnExpired is required.
type Config[In, Out any] struct {
	// Send returns one result for each item, or an error for all of them.
	Send func(ctx context.Context, items []In) ([]Out, error)
	// Timeout bounds a batch, from its first item to its results.
	Timeout time.Duration
	// MaxWeight is the weight at which a batch is full. A heavier item travels alone.
	MaxWeight int
	// Ripe, if set, is the weight from which a batch goes out as a full one does. It
	// still grows up to MaxWeight while MaxInFlight keeps it waiting.
	Ripe int
	// Eager is the number of batches in flight at which a batch with room left waits.
	Eager int
	// Patience, if set, is how long such a batch waits before it goes out as one more than
	// Eager. Then a batch that has stalled does not hold up the next.
	Patience time.Duration
	// MaxInFlight is the number at which a full batch waits too.
	MaxInFlight int
	// MaxWaiting is the number of waiting batches at which items are refused.
	MaxWaiting int
	// OnExpired is told how many items timed out before they were sent. It must not block.
	OnExpired func(items int)
	// Senders counts the goroutines that run Send, for the owner to wait on.
	Senders interface{ Go(func()) }
}

// Queue gathers items into batches. Batches may overtake each other.
type Queue[In, Out any] struct {
	cfg Config[In, Out]

	mu       sync.Mutex
	waiting  []*group[In, Out]
	inFlight int
	lastSize int
}

// group is one batch. The queue's mutex guards it until done is closed.
type group[In, Out any] struct {
	items     []In
	withdrawn []int // sorted indexes into items
	weight    int
	deadline  time.Time
	timer     *time.Timer
	patience  *time.Timer // nil unless it was opened on a busy line
	overdue   bool
	sent      bool
	finished  bool

	done    chan struct{}
	results []Out
	err     error
}

// New returns an empty queue. It runs no goroutine while it is idle.
func New[In, Out any](cfg Config[In, Out]) *Queue[In, Out] {
	return &Queue[In, Out]{cfg: cfg}
}

// Add queues an item without blocking.
func (q *Queue[In, Out]) Add(item In, weight int) Ticket[In, Out] {
	q.mu.Lock()
	defer q.mu.Unlock()

	last := len(q.waiting) - 1
	if last < 0 || q.waiting[last].weight+weight > q.cfg.MaxWeight {
		if len(q.waiting) >= q.cfg.MaxWaiting {
			return Ticket[In, Out]{}
		}
		q.waiting = append(q.waiting, q.open())
		last++
	}
	g := q.waiting[last]
	g.items = append(g.items, item)
	g.weight += weight
	q.dispatch()
	return Ticket[In, Out]{queue: q, group: g, index: len(g.items) - 1}
}

func (q *Queue[In, Out]) open() *group[In, Out] {
	g := &group[In, Out]{deadline: time.Now().Add(q.cfg.Timeout), done: make(chan struct{})}
	if q.inFlight >= q.cfg.Eager {
		g.items = make([]In, 0, q.lastSize)
		if q.cfg.Patience > 0 {
			g.patience = time.AfterFunc(q.cfg.Patience, func() { q.hurry(g) })
		}
	}
	g.timer = time.AfterFunc(q.cfg.Timeout, func() { q.finish(g, nil, errTimeout{q.cfg.Timeout}) })
	return g
}

func (q *Queue[In, Out]) hurry(g *group[In, Out]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	g.overdue = true
	q.dispatch()
}

func (q *Queue[In, Out]) dispatch() {
	for len(q.waiting) > 0 && q.inFlight < q.cfg.MaxInFlight {
		g := q.waiting[0]
		full := len(q.waiting) > 1 || g.weight >= cmp.Or(q.cfg.Ripe, q.cfg.MaxWeight)
		hurried := g.overdue && q.inFlight == q.cfg.Eager
		if !full && !hurried && q.inFlight >= q.cfg.Eager {
			return
		}
		if time.Until(g.deadline) <= 0 {
			return // its timer is about to fail it unsent, and to dispatch the next
		}
		q.waiting = slices.Delete(q.waiting, 0, 1)
		q.lastSize = max(len(g.items), q.lastSize*3/4)
		q.inFlight++
		g.sent = true
		if g.patience != nil {
			g.patience.Stop()
		}
		q.cfg.Senders.Go(func() {
			results, err := q.send(g)
			q.finish(g, results, err)
		})
	}
}

// send runs Send on the items that were not withdrawn, and lines the results
// up with the tickets.
func (q *Queue[In, Out]) send(g *group[In, Out]) ([]Out, error) {
	ctx, cancel := context.WithDeadline(context.Background(), g.deadline)
	defer cancel()
	if len(g.withdrawn) == 0 {
		return q.cfg.Send(ctx, g.items)
	}

	items := g.items
	for _, i := range slices.Backward(g.withdrawn) {
		items = slices.Delete(items, i, i+1)
	}
	if len(items) == 0 {
		return nil, ErrNotSent
	}
	results, err := q.cfg.Send(ctx, items)
	if err != nil {
		return nil, err
	}
	var none Out
	for _, i := range g.withdrawn {
		results = slices.Insert(results, i, none)
	}
	return results, nil
}

// finish settles a batch, by its results or its timer, whichever is first. A
// batch that timed out gives up its place even if Send is still stuck.
func (q *Queue[In, Out]) finish(g *group[In, Out], results []Out, err error) {
	q.mu.Lock()
	if g.finished {
		q.mu.Unlock()
		return
	}
	g.finished = true
	g.timer.Stop()
	if g.sent {
		q.inFlight--
	} else {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *group[In, Out]) bool { return other == g })
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
		if q.cfg.OnExpired != nil {
			q.cfg.OnExpired(len(g.items) - len(g.withdrawn))
		}
	}
	g.results, g.err = results, err
	q.dispatch()
	q.mu.Unlock()
	close(g.done)
}

type errTimeout struct{ after time.Duration }

func (e errTimeout) Error() string { return fmt.Sprintf("no answer within %v", e.after) }
func (e errTimeout) Unwrap() error { return context.DeadlineExceeded }
