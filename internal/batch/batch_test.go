package batch_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/batch"
)

const timeout = time.Second

type ticket = batch.Ticket[string, string]

// line is a queue whose Send ignores its ctx and waits for the test. It answers
// each item with its upper case.
type line struct {
	*batch.Queue[string, string]
	t    *testing.T
	sent chan trip
}

type trip struct {
	ctx   context.Context
	items []string
	end   chan error
}

// onLine runs test in a bubble, with batches of weight 3: one in flight makes a
// batch with room wait, two make a full one wait, and two may wait.
func onLine(t *testing.T, test func(t *testing.T, l line)) {
	synctest.Test(t, func(t *testing.T) {
		l := line{t: t, sent: make(chan trip, 100)}
		var senders sync.WaitGroup
		t.Cleanup(senders.Wait)
		l.Queue = batch.New(batch.Config[string, string]{
			Timeout: timeout, MaxWeight: 3, Eager: 1, MaxInFlight: 2, MaxWaiting: 2, Senders: &senders,
			Send: func(ctx context.Context, items []string) (results []string, err error) {
				end := make(chan error)
				l.sent <- trip{ctx, slices.Clone(items), end}
				select {
				case err = <-end:
				case <-t.Context().Done():
				}
				for _, item := range items {
					results = append(results, strings.ToUpper(item))
				}
				return results, err
			},
		})
		test(t, l)
	})
}

func (l line) add(items ...string) (tickets []ticket) {
	for _, item := range items {
		tickets = append(tickets, l.Add(item, 1))
	}
	return tickets
}

// expect returns the one batch that has gone out since the last look.
func (l line) expect(items ...string) trip {
	l.t.Helper()
	synctest.Wait()
	require.Len(l.t, l.sent, 1)
	next := <-l.sent
	require.Equal(l.t, items, next.items)
	return next
}

func (l line) expectNothing() {
	l.t.Helper()
	synctest.Wait()
	require.Empty(l.t, l.sent)
}

func (l line) result(of ticket) string {
	l.t.Helper()
	result, err := of.Wait(context.Background())
	require.NoError(l.t, err)
	return result
}

func (l line) failure(of ticket) error {
	_, err := of.Wait(l.t.Context())
	return err
}

func TestIdleLineSendsAtOnceAndBusyLineGathers(t *testing.T) {
	onLine(t, func(t *testing.T, l line) {
		a := l.Add("a", 1)
		first := l.expect("a")
		later := l.add("b", "c")
		l.expectNothing()

		first.end <- nil
		assert.Equal(t, "A", l.result(a))
		l.expect("b", "c").end <- nil
		assert.Equal(t, "B", l.result(later[0]))
		assert.Equal(t, "C", l.result(later[1]))
	})
}

func TestFullBatchDoesNotWaitForMore(t *testing.T) {
	onLine(t, func(_ *testing.T, l line) {
		l.add("a")
		l.expect("a")
		l.add("b", "c", "d")
		l.expect("b", "c", "d").end <- nil
		l.Add("heavy", 10)
		l.expect("heavy")
	})
}

func TestRipeBatchGoesOutAndGrowsOnlyWhileItCannot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var senders sync.WaitGroup
		sent, answer := make(chan []string), make(chan struct{})
		defer senders.Wait()
		defer close(answer)
		q := batch.New(batch.Config[string, string]{
			Timeout: timeout, MaxWeight: 5, Ripe: 2, Eager: 1, MaxInFlight: 2, MaxWaiting: 2, Senders: &senders,
			Send: func(_ context.Context, items []string) ([]string, error) {
				sent <- items
				<-answer
				return items, nil
			},
		})
		for _, item := range []string{"a", "b", "c", "d", "e", "f"} {
			q.Add(item, 1)
		}
		assert.ElementsMatch(t, [][]string{{"a"}, {"b", "c"}}, [][]string{<-sent, <-sent})
		answer <- struct{}{}
		assert.Equal(t, []string{"d", "e", "f"}, <-sent)
	})
}

func TestStalledBatchHoldsUpTheNextOnlyForPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var senders sync.WaitGroup
		sent, stall := make(chan []string, 3), make(chan struct{})
		defer senders.Wait()
		defer close(stall)
		q := batch.New(batch.Config[string, string]{
			Timeout: timeout, MaxWeight: 3, Eager: 1, Patience: time.Millisecond, MaxInFlight: 3, MaxWaiting: 2, Senders: &senders,
			Send: func(_ context.Context, items []string) ([]string, error) {
				sent <- items
				<-stall
				return items, nil
			},
		})
		began := time.Now()
		q.Add("a", 1)
		q.Add("b", 1)
		q.Add("c", 1)
		assert.Equal(t, []string{"a"}, <-sent)
		assert.Equal(t, []string{"b", "c"}, <-sent)
		assert.Equal(t, time.Millisecond, time.Since(began))

		q.Add("d", 1)
		time.Sleep(timeout / 2)
		assert.Empty(t, sent, "only one batch goes out of turn")
	})
}

func TestHeavyItemTravelsAlone(t *testing.T) {
	onLine(t, func(_ *testing.T, l line) {
		l.add("a")
		l.expect("a")
		l.add("b")
		l.Add("heavy", 10)
		second := l.expect("b")
		l.add("c")
		second.end <- nil
		l.expect("heavy")
	})
}

func TestItemsPastTheBoundsAreRefused(t *testing.T) {
	onLine(t, func(t *testing.T, l line) {
		l.add("a")
		first := l.expect("a")
		l.add("b", "c", "d", "e", "f", "g", "h", "i", "j")
		l.expect("b", "c", "d")

		refused := l.Add("k", 1)
		assert.True(t, refused.Ready(t.Context()))
		assert.ErrorIs(t, l.failure(refused), batch.ErrNotSent)
		assert.True(t, refused.Withdraw())

		first.end <- nil
		l.expect("e", "f", "g")
		assert.NotZero(t, l.Add("k", 1))
	})
}

func TestErrorFailsOneBatch(t *testing.T) {
	onLine(t, func(t *testing.T, l line) {
		broken := errors.New("broken")
		tickets := l.add("a", "b")
		l.expect("a").end <- broken
		l.expect("b").end <- nil
		assert.ErrorIs(t, l.failure(tickets[0]), broken)
		assert.NotErrorIs(t, l.failure(tickets[0]), batch.ErrNotSent)
		assert.Equal(t, "B", l.result(tickets[1]))
	})
}

func TestCallerLeavesAndItemGoesOn(t *testing.T) {
	onLine(t, func(t *testing.T, l line) {
		tickets := l.add("a", "b")
		ctx, cancel := context.WithTimeout(t.Context(), timeout/10)
		defer cancel()
		_, err := tickets[1].Wait(ctx)
		assert.Equal(t, context.DeadlineExceeded, err)

		l.expect("a").end <- nil
		l.expect("b").end <- nil
		synctest.Wait()
		for range 50 {
			require.True(t, tickets[1].Ready(ctx), "a result that is there beats an ended ctx")
		}
	})
}

func TestWithdrawnItemsAreLeftOut(t *testing.T) {
	for gone, kept := range map[[2]int]int{{0, 1}: 2, {2, 0}: 1, {1, 2}: 0} {
		onLine(t, func(t *testing.T, l line) {
			a := l.Add("a", 1)
			first := l.expect("a")
			assert.False(t, a.Withdraw(), "it has been sent")

			items := []string{"b", "c", "d"}
			tickets := []ticket{l.Add("b", 0), l.Add("c", 0), l.Add("d", 0)}
			assert.True(t, tickets[gone[0]].Withdraw())
			assert.True(t, tickets[gone[1]].Withdraw())
			assert.True(t, tickets[gone[0]].Withdraw())
			first.end <- nil
			l.expect(items[kept]).end <- nil
			assert.True(t, tickets[gone[0]].Withdraw())
			assert.Equal(t, strings.ToUpper(items[kept]), l.result(tickets[kept]))
		})
	}
}

func TestEmptiedBatchIsNotSent(t *testing.T) {
	onLine(t, func(t *testing.T, l line) {
		assert.True(t, l.add("a", "b")[1].Withdraw())
		l.expect("a").end <- nil
		l.expectNothing()
		l.add("c")
		l.expect("c")
	})
}

func TestStuckSendTimesOutAndFreesItsPlace(t *testing.T) {
	onLine(t, func(t *testing.T, l line) {
		began := time.Now()
		a := l.Add("a", 1)
		stuck := l.expect("a")
		time.Sleep(timeout / 2)
		b := l.Add("b", 1)

		err := l.failure(a)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.NotErrorIs(t, err, batch.ErrNotSent)
		assert.Equal(t, timeout, time.Since(began))
		l.expect("b")
		assert.Error(t, stuck.ctx.Err())

		// The late answer changes no result, and frees no second place.
		stuck.end <- nil
		synctest.Wait()
		l.add("c")
		l.expectNothing()
		assert.Equal(t, err, l.failure(a))

		assert.ErrorIs(t, l.failure(b), context.DeadlineExceeded)
		assert.Equal(t, timeout*3/2, time.Since(began), "the wait in the queue counts")
	})
}

// Send with a dead ctx would turn "certainly not sent" into "unknown".
func TestBatchThatRunsOutOfTimeInTheQueueIsNotSent(t *testing.T) {
	for range 50 { // both timers fire in one instant, in either order
		onLine(t, func(t *testing.T, l line) {
			b := l.add("a", "b")[1]
			l.expect("a")
			err := l.failure(b)
			require.ErrorIs(t, err, batch.ErrNotSent)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.False(t, b.Waiting())
			assert.True(t, b.Withdraw())
			l.expectNothing()
			l.add("c")
			l.expect("c")
		})
	}
}
