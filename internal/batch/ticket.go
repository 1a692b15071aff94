package batch

import (
	"context"
	"slices"
)

// Ticket stands for one queued item. The zero Ticket is that of a refused item.
type Ticket[In, Out any] struct {
	queue *Queue[In, Out]
	group *group[In, Out]
	index int
}

// Ready waits until the item's batch has finished, or returns false when ctx
// ends first. The item stays queued.
func (t Ticket[In, Out]) Ready(ctx context.Context) bool {
	if t.group == nil {
		return true
	}
	cancelled := ctx.Done()
	if cancelled == nil {
		<-t.group.done
		return true
	}
	select {
	case <-t.group.done:
		return true
	default:
	}
	select {
	case <-t.group.done:
		return true
	case <-cancelled:
		return false
	}
}

// Wait returns the item's result, or the error of ctx if that ends first.
func (t Ticket[In, Out]) Wait(ctx context.Context) (Out, error) {
	var none Out
	switch {
	case t.group == nil:
		return none, errFull
	case !t.Ready(ctx):
		return none, ctx.Err()
	case t.group.err != nil:
		return none, t.group.err
	}
	return t.group.results[t.index], nil
}

// Waiting reports whether the item has yet to be sent. One that timed out in the queue never will be.
func (t Ticket[In, Out]) Waiting() bool {
	if t.group == nil {
		return false
	}
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	return !t.group.sent && !t.group.finished
}

// Withdraw takes the item back, and reports whether it will never be sent. The
// ticket has no further use after a true result.
func (t Ticket[In, Out]) Withdraw() bool {
	if t.group == nil {
		return true
	}
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	at, withdrawn := slices.BinarySearch(t.group.withdrawn, t.index)
	if !withdrawn && !t.group.sent {
		t.group.withdrawn = slices.Insert(t.group.withdrawn, at, t.index)
		return true
	}
	return withdrawn
}
