package lock

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// attempts is how often a call tries before it takes Redis to be unavailable.
	attempts = 3
	// unsubscribedPoll is the time between polls while hand-offs cannot be heard.
	unsubscribedPoll = 100 * time.Millisecond
	// abandonWait is how long a failed Acquire waits for Redis to confirm that it has left.
	abandonWait = 100 * time.Millisecond
	// verifyWait is short, since a lock is handed back long before the roll call ends.
	verifyWait = 200 * time.Millisecond
)

var errTooSlow = errors.New("the answer came too late for the lease to be of use; raise TTL")

// single keeps locks on one deployment of Redis, with a queue.
type single struct {
	*Locker
	server *server
}

func (s single) acquire(ctx context.Context, name lockName, k kind, wait bool) (*Lock, error) {
	c := s.newClaim(name.key, k)
	var w *waiter
	if wait {
		w = s.waiters.add(c.owner)
		defer s.waiters.remove(c.owner)
	}
	for known := false; ; known = true {
		var lock *Lock
		g, noted, err := s.contend(ctx, c, w)
		if err == nil {
			lock, err = s.hold(ctx, name, g)
		}
		if errors.Is(err, errOvertaken) {
			continue // if the grant has survived, the next poll finds it
		}
		if err != nil && (known || noted || c.inDoubt.Load()) {
			s.abandon(ctx, c)
		}
		return lock, err
	}
}

// contend polls until the claim holds the lock. With no waiter, it does not queue.
// It reports whether Redis has taken note of the claim.
func (s single) contend(ctx context.Context, c *claim, w *waiter) (_ grant, noted bool, _ error) {
	var place time.Duration
	if w != nil {
		place = s.cfg.placeLasts()
	}
	var lastQueued time.Time
	for failures := 0; ; {
		if err := s.interrupted(ctx); err != nil {
			return grant{}, noted, err
		}
		g := grant{claim: c, sent: time.Now(), lasts: s.cfg.TTL, waited: noted, handBacks: s.handBacks.Load()}
		a, err := s.server.acquire(ctx, c, place, 0)
		if err == nil && a.holds() && time.Since(g.sent) > s.cfg.TTL/2 {
			noted, err = true, errTooSlow
		}
		switch {
		case w != nil && errors.Is(err, roll.ErrCalling) && s.awaitRoll(ctx, c.keys[0]) == nil:
			continue
		case err != nil:
			// A waiter sits out a short outage, as a holder does.
			failures++
			lasting := failures >= attempts && time.Since(lastQueued) > s.cfg.TTL
			if ctx.Err() == nil && (lasting || retryIsUseless(err)) {
				return grant{}, noted, errs.Wrap(ErrUnavailable, err)
			}
			s.pause(ctx, nil, min(service.Backoff(failures-1), s.cfg.placeLasts()/4))
			continue
		case a.holds():
			g.token = a.number
			return g, true, nil
		case a.word == replyFull:
			return grant{}, noted, ErrQueueFull
		case a.word != replyQueued:
			return grant{}, noted, ErrHeld
		}

		noted, failures, lastQueued = true, 0, g.sent
		s.pause(ctx, w.woken, s.pollAfter(a)-time.Since(g.sent))

		// A hand-off message saves a round trip, but may be old: the waiter can have lost
		// its place, and the lock with it, and queued again under a new ticket. If the ticket
		// is the one that the last poll returned, the hand-off came after that poll, so its
		// lease lasts at least as long as the place which that poll renewed. With less than
		// half of that left, or with replicas yet to confirm it, the waiter polls instead.
		h := w.handOff.Swap(nil)
		current := h != nil && h.ticket == a.number && !w.wary.Load()
		if current && time.Since(g.sent) < place/2 && !s.server.awaitsReplicas(c, s.cfg.MinReplicas) {
			g.token, g.lasts, g.waited = h.token, place, true
			return g, true, nil
		}
	}
}

func retryIsUseless(err error) bool {
	_, unreplicated := errors.AsType[*command.ShortOfReplicas](err)
	return unreplicated || errors.Is(err, pipeline.ErrEvicting)
}

// awaitRoll waits for the end of a roll call, which takes a TTL if an instance is missing.
func (s single) awaitRoll(ctx context.Context, key string) error {
	ctx, cancel := service.Either(ctx, s.svc.Closing)
	defer cancel()
	return s.server.AwaitTrust(ctx, key)
}

// pollAfter keeps the waiter's place, and looks in when a dead holder's lease ends.
func (s single) pollAfter(a answer) time.Duration {
	after := s.cfg.placeLasts() * 2 / 5
	if a.leaseLeft >= 0 {
		after = min(after, a.leaseLeft+2*time.Millisecond)
	}
	if s.server.subscriber.State() != link.Live {
		after = min(after, unsubscribedPoll)
	}
	return after
}

func (s single) abandon(ctx context.Context, c *claim) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonWait)
	defer cancel()
	if s.server.startRelease(c).Wait(ctx).Error() != nil {
		s.server.pending.add(c)
	}
}

// renew does not take a missing lock for lost until a check has had the chance to hand it back.
func (s single) renew(ctx context.Context, c *claim, _ int64) (bool, error) {
	held, err := s.server.renew(ctx, c)
	if held || err != nil {
		return held, err
	}
	checking, cancel := context.WithTimeout(ctx, verifyWait)
	defer cancel()
	if err := s.server.Verify(checking, c.keys[0]); err != nil {
		return false, err
	}
	return s.server.renew(ctx, c)
}

func (s single) release(ctx context.Context, c *claim) (bool, error) {
	perhapsDone := false // by an attempt whose reply was lost
	for failures := 0; ; failures++ {
		held, err := s.server.startRelease(c).Wait(ctx).AsBool()
		if err == nil {
			return held || perhapsDone, nil
		}
		perhapsDone = perhapsDone || !command.ChangedNothing(err)
		giveUp := failures+1 == attempts || errors.Is(err, context.DeadlineExceeded)
		if giveUp || !service.Sleep(ctx, service.Backoff(failures)) {
			s.server.pending.add(c)
			return false, errs.Wrap(ErrUnavailable, err)
		}
	}
}
