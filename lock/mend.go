package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

// restoresAtOnce keeps a Locker with very many locks from filling the pipeline.
const restoresAtOnce = 1000

// errOvertaken refuses a grant that was on its way while the locks were handed back.
var errOvertaken = errors.New("the server was replaced or lost writes during the acquisition")

// handBack writes the held locks and the marks to a server that may have forgotten them.
// Nobody gets a lock there until it has returned, or all of those locks must have ended.
func (l *Locker) handBack(ctx context.Context, s *server, loss roll.Loss) error {
	if loss.Doubt {
		return nil // those who are missing have been waited for
	}
	for locks := range slices.Chunk(l.beginHandBack(loss), restoresAtOnce) {
		if err := l.restore(ctx, s, locks); err != nil {
			return err
		}
	}
	return l.marks.handBack(ctx, s, loss)
}

// beginHandBack lists the locks that a loss concerns.
//
// A grant can have left Redis before the loss, and not be listed yet. The count is raised
// under the mutex that guards the list, so hold either lists that grant in time or refuses it.
func (l *Locker) beginHandBack(loss roll.Loss) (locks []*Lock) {
	l.waiters.alarm()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handBacks.Add(1)
	for lock := range l.held {
		if loss.Serves(lock.claim.keys[0]) {
			locks = append(locks, lock)
		}
	}
	return locks
}

func (s *server) restoreCall(c *claim, token int64) command.Command {
	call := restoreScript.Call(c.keys[:], c.owner, s.ttl, strconv.FormatInt(token, 10))
	call.Urgent = true
	return call
}

// restore must not bring back a lock that has just been released. Release ends the lease
// and then reads the count of unanswered requests; this raises the count and then looks at
// the lease. So either the release leaves a tombstone, or nothing is sent.
func (l *Locker) restore(ctx context.Context, s *server, locks []*Lock) (failure error) {
	calls := map[*Lock]pipeline.Call{}
	for _, lock := range locks {
		c := lock.claim
		c.unanswered.Add(1)
		if lock.lease.Err() != nil {
			c.unanswered.Add(-1)
			continue
		}
		calls[lock] = s.Start(s.restoreCall(c, lock.token))
	}
	for lock, call := range calls {
		held, err := call.Wait(ctx).AsBool()
		if err != nil && !command.ChangedNothing(err) {
			lock.claim.inDoubt.Store(true)
		}
		lock.claim.unanswered.Add(-1)
		failure = cmp.Or(failure, err)

		// In a majority, a rival on one server decides nothing.
		if err == nil && !held && len(l.servers) == 1 {
			lock.lease.End(ErrNotHeld)
			l.lose(lock)
		}
	}
	return failure
}
