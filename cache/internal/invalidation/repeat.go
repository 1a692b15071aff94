package invalidation

import (
	"slices"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxRepeats is the number of waiting keys past which one Clear stands in for further ones.
	maxRepeats = 1_000_000
	// repeatsWithin is how long Close waits for repeats to fall due.
	repeatsWithin = 3 * time.Second
)

// repeat is an invalidation that InvalidateAgain sends once more: of ids, or of all with a start.
type repeat struct {
	due   time.Time
	ids   []string
	start string
}

func (r repeat) weight() int { return max(len(r.ids), 1) }

// repeats is the queue of them, in the order in which they fall due.
type repeats struct {
	delay   time.Duration // 0: there are none
	all     string        // the start of every id
	changed service.Signal

	mu     sync.Mutex
	queue  []repeat
	weight int // of the queue, and of those being sent
}

func (q *repeats) add(r repeat) {
	if q.delay == 0 || len(r.ids) == 0 && r.start == "" {
		return
	}
	defer q.changed.Raise()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.weight+r.weight() > maxRepeats {
		// The Clear moves back with each key that it stands for.
		if last := len(q.queue) - 1; last >= 0 && q.queue[last].start == q.all {
			q.queue = q.queue[:last]
			q.weight--
		}
		r = repeat{start: q.all}
	}
	r.due = time.Now().Add(q.delay)
	q.queue = append(q.queue, r)
	q.weight += r.weight()
}

// take removes what is due. It also says when the next is, or nothing if there is none.
func (q *repeats) take() (due []repeat, next <-chan time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now, n := time.Now(), 0
	for n < len(q.queue) && !q.queue[n].due.After(now) {
		n++
	}
	due = slices.Clone(q.queue[:n])
	clear(q.queue[:n])
	q.queue = q.queue[n:]
	if len(q.queue) > 0 {
		next = time.After(q.queue[0].due.Sub(now))
	}
	return due, next
}

func (q *repeats) sent(weight int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.weight -= weight
}

func (q *repeats) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.weight
}

// hurry makes all fall due by the deadline, and returns how many would not have.
func (q *repeats) hurry(deadline time.Time) (early int) {
	defer q.changed.Raise()
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.queue {
		if r := &q.queue[i]; r.due.After(deadline) {
			r.due = deadline
			early += r.weight()
		}
	}
	return early
}
