package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
)

const (
	maxServers = 15
	// splitRounds is how often TryAcquire tries while nobody is seen to have a majority.
	// The bound is for a holder whose majority includes a server that does not answer.
	splitRounds = 7
	// longestRetry bounds the random pause between a waiter's attempts.
	longestRetry = 100 * time.Millisecond
)

var (
	errSplit      = fmt.Errorf("%w, or wanted by several at once", ErrHeld)
	errSameServer = errors.New("another of the clients leads to the same server, which has only one vote")
	// Three holders fit on three servers that allow two each, and each of them has a majority.
	errNoSharing = errs.Wrapf(ErrInvalid, "NewMajority has no shared locks: votes do not bound the holders, and with no queue writers starve")
	errNoOnce    = errs.Wrapf(ErrInvalid, "NewMajority has no Once: there is no one clock to name the period")
)

// NewMajority returns a Locker over 3 to 15 independent servers, whose locks count
// while more than half of them agree (Redlock). It works with the others down or
// silent, and does not wait for them.
//
// There is no queue: waiters retry at random, in no order, and one can starve. TryAcquire
// tries up to seven times while rivals split the vote. A server that has lost data does
// not vote until the holders have handed their locks back. Tokens rise only while the
// servers' clocks agree to within three TTLs.
//
// Two clients of one address are refused, and a server with two names gets one vote.
// Its locks are exclusive: Readers, a Semaphore above 1, and Once give ErrInvalid.
func NewMajority(clients []rueidis.Client, cfg Config) (*Locker, error) {
	if len(clients) < 3 || len(clients) > maxServers {
		return nil, errs.Wrapf(ErrInvalid, "there are %d clients; a majority needs 3 to %d", len(clients), maxServers)
	}
	l, err := newLocker(cfg, clients...)
	if err != nil {
		return nil, err
	}
	for i, client := range clients {
		l.servers = append(l.servers, l.newServer(client, l.logger.With("client", i), true))
	}
	l.backend = majority{Locker: l, warnedOfSameServer: new(sync.Once)}
	return l.start()
}

// checkDistinct refuses two clients of one address. Two names for one server show only in take.
func checkDistinct(clients []rueidis.Client) error {
	seen := map[string]int{}
	for i, client := range clients {
		for addr := range client.Nodes() {
			if earlier, twice := seen[addr]; twice {
				return fmt.Errorf("clients %d and %d both lead to %s", earlier, i, addr)
			}
			seen[addr] = i
		}
	}
	return nil
}

// majority keeps locks on several independent servers.
type majority struct {
	*Locker
	warnedOfSameServer *sync.Once
}

func (m majority) quorum() int { return len(m.servers)/2 + 1 }

// take asks every server for the lock, or to extend it. A floor of 0 marks a claim's first round.
func (m majority) take(ctx context.Context, c *claim, floor int64) tally {
	// A renewal can race with Release, and must not take the lock again after it. Release
	// ends ctx and then reads the count; this raises the count and then reads ctx. So either
	// the release sees the count and leaves a tombstone, or this sees the end and sends nothing.
	c.unanswered.Add(int32(len(m.servers)))
	if err := ctx.Err(); err != nil {
		c.unanswered.Add(-int32(len(m.servers)))
		return tally{err: err}
	}
	t := m.poll(ctx, func(s *server) vote {
		defer c.unanswered.Add(-1)
		a, err := s.acquire(m.svc.Stopping, c, 0, floor)
		s.voting.Note(m.svc.Stopping, err)
		if floor == 0 && a.word == replyKept {
			// The claim is new, so the server can only have it from another client. A slow
			// request that the second round overtook looks the same, but is no longer counted.
			return vote{err: errSameServer}
		}
		return vote{yes: a.holds(), kept: a.word == replyKept, token: a.number, rival: a.rival, err: err}
	})
	if errors.Is(t.err, errSameServer) {
		m.warnedOfSameServer.Do(func() { m.logger.Warn("two clients lead to the same server; give each its own") })
	}
	return t
}

func (m majority) acquire(ctx context.Context, name lockName, k kind, wait bool) (*Lock, error) {
	if k != exclusive {
		return nil, errNoSharing
	}
	for round, failures := 0, 0; ; round++ {
		if err := m.interrupted(ctx); err != nil {
			return nil, err
		}
		lock, err := m.try(ctx, name, round > 0)
		if err == nil {
			return lock, nil
		}
		failures++
		if errors.Is(err, ErrHeld) {
			failures = 0
		}
		// Rivals who split the vote all step back. If none tried again, none would get a free lock.
		undecided := errors.Is(err, errSplit) && round+1 < splitRounds
		switch {
		case ctx.Err() != nil:
		case failures == attempts:
			return nil, err
		case failures == 0 && !wait && !undecided:
			return nil, ErrHeld
		}
		longest := min(time.Millisecond<<min(round+1, 10), longestRetry)
		m.pause(ctx, nil, rand.N(longest))
	}
}

// try takes two rounds. The second leaves the token with a majority, so that the
// next holder's, which shares a server with it, is higher.
func (m majority) try(ctx context.Context, name lockName, waited bool) (*Lock, error) {
	c := m.newClaim(name.key, exclusive)
	g := grant{claim: c, sent: time.Now(), lasts: m.cfg.TTL, waited: waited, handBacks: m.handBacks.Load()}
	t := m.take(ctx, c, 0)
	g.token = t.token
	if t.yes >= m.quorum() {
		t = m.take(ctx, c, g.token)
	}

	var err error
	switch {
	case t.yes >= m.quorum() && time.Since(g.sent) <= m.cfg.TTL/2:
		lock, refusal := m.hold(ctx, name, g)
		if refusal == nil {
			return lock, nil
		}
		err = errSplit // a vote may be void, so the next round decides
	case t.yes >= m.quorum():
		err = errs.Wrap(ErrUnavailable, errTooSlow)
	case t.rivalHas(m.quorum()):
		err = ErrHeld
	case t.yes+t.no >= m.quorum():
		err = errSplit
	default:
		err = m.tooFew(t)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonWait)
	defer cancel()
	_, _ = m.release(ctx, c) // what fails is retried in the background
	return nil, err
}

func (m majority) tooFew(t tally) error {
	cause := cmp.Or(t.err, errors.New("the others are slow"))
	return errs.Wrapf(ErrUnavailable, "%d of %d servers agreed: %w", t.yes, len(m.servers), cause)
}

// renew also takes the lock on servers that lack it, so that the holder outlasts
// the loss of one that had it.
func (m majority) renew(ctx context.Context, c *claim, token int64) (bool, error) {
	t := m.take(ctx, c, token)
	switch {
	case t.yes >= m.quorum() && t.kept > 0:
		return true, nil
	case t.yes >= m.quorum() || t.no > len(m.servers)-m.quorum():
		return false, nil
	default:
		return false, m.tooFew(t)
	}
}

func (m majority) release(ctx context.Context, c *claim) (bool, error) {
	t := m.poll(ctx, func(s *server) vote {
		held, err := s.startRelease(c).Wait(m.svc.Stopping).AsBool()
		if err != nil {
			s.pending.add(c)
		}
		return vote{yes: err == nil, kept: held, err: err}
	})
	if t.yes < m.quorum() {
		return false, m.tooFew(t)
	}
	return t.kept > 0, nil // any majority shares a server with the one that held it
}
