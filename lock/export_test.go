package lock

import (
	"cmp"
	"context"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

// MaxPendingReleases bounds the releases that wait for a retry.
const MaxPendingReleases = maxPendingReleases

// Listening reports whether hand-offs can be heard.
func (l *Locker) Listening() bool { return l.servers[0].subscriber.State() == link.Live }

// Remembered counts the locks, waiters and releases that the Locker keeps in memory.
func (l *Locker) Remembered() int {
	n := int(l.Stats().Held)
	for _, s := range l.servers {
		n += s.pending.size()
	}
	l.waiters.mu.Lock()
	defer l.waiters.mu.Unlock()
	return n + len(l.waiters.byOwner)
}

// Unanswered counts the requests that a majority did not wait for.
func (l *Lock) Unanswered() int32 { return l.claim.unanswered.Load() }

// RenewLate is a renewal that found the lock alive, and then stalled until now.
func (l *Lock) RenewLate(ctx context.Context) (bool, error) {
	return l.name.locker.backend.renew(ctx, l.claim, l.token)
}

// Digest names the script of a kind of call.
func Digest(kind string) string {
	return map[string]*command.Script{
		"acquire": acquireScript, "release": releaseScript, "renew": renewScript, "restore": restoreScript, "mark": markScript,
	}[kind].Digest()
}

// AwaitEnrolment waits until the first check-in is over, so that it repeats no call that a test counts.
func (l *Locker) AwaitEnrolment(ctx context.Context) error {
	s := l.servers[0]
	layout, err := s.Refresh(ctx)
	for _, primary := range layout {
		err = cmp.Or(err, s.AwaitTrust(ctx, s.KeyOn(primary)))
	}
	return err
}

// HoldAfterAHandBack is an acquisition that got its grant, and stalled while the locks were handed back.
func (l *Locker) HoldAfterAHandBack(ctx context.Context, key string) error {
	g, _, err := single{l, l.servers[0]}.contend(ctx, l.newClaim(key, exclusive), nil)
	if err != nil {
		panic(err)
	}
	l.beginHandBack(roll.Loss{})
	_, err = l.hold(ctx, lockName{l, key}, g)
	return err
}

// Claim is one owner that calls the scripts step by step, with a place that outlasts the test.
type Claim struct {
	server *server
	claim  *claim
}

// Claim returns a new owner with this limit.
func (l *Locker) Claim(key string, limit int) Claim {
	return Claim{l.servers[0], l.newClaim(key, kind{limit: limit})}
}

// Owner is its name in Redis.
func (c Claim) Owner() string { return c.claim.owner }

// Ask reports whether it holds the lock now, and with which token.
func (c Claim) Ask(ctx context.Context, queues bool) (holds bool, token int64, _ error) {
	var place time.Duration
	if queues {
		place = time.Hour
	}
	a, err := c.server.acquire(ctx, c.claim, place, 0)
	return a.holds(), a.number, err
}

// Renew reports whether it holds the lock.
func (c Claim) Renew(ctx context.Context) (bool, error) { return c.server.renew(ctx, c.claim) }

// Leave reports whether it held the lock.
func (c Claim) Leave(ctx context.Context) (bool, error) {
	return c.server.startRelease(c.claim).Wait(ctx).AsBool()
}

// Restore reports whether it got the lock back.
func (c Claim) Restore(ctx context.Context, token int64) (bool, error) {
	return c.server.Do(ctx, c.server.restoreCall(c.claim, token)).AsBool()
}

// SetClock replaces this machine's clock.
func (l *Locker) SetClock(now func() time.Time) { l.now = now }

// LimitJobs replaces the limit on the marks in memory.
func (l *Locker) LimitJobs(limit int) { l.marks.limit = limit }

// RememberOverdueMark is a job whose period was over long ago.
func (l *Locker) RememberOverdueMark() {
	l.marks.raise(holderKey(l.prefix, "old")+doneSuffix, mark{1, 2})
}

// Around returns the bounds of the period that t lies in.
func (p Period) Around(t time.Time) (start, end time.Time) { return p.around(t) }

// RunOverdue is a call of Once that named its period at that time, and only now has the lock.
func (l *Locker) RunOverdue(ctx context.Context, key string, p Period, named time.Time, fn func(context.Context, time.Time) error) (bool, error) {
	j, err := l.newJob(key, p, fn)
	if err != nil {
		return false, err
	}
	j.start, j.end = p.around(named)
	return j.runIfDue(ctx)
}
