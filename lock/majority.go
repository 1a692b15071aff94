package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/rueidis"
)

const (
	maxServers = 15
	// stragglerWait is how long a split vote waits for the servers that have not answered.
	stragglerWait = 20 * time.Millisecond
	// longestRetry bounds the random pause between a waiter's attempts.
	longestRetry = 100 * time.Millisecond
)

// NewMajority returns a Locker over 3 to 15 independent servers, whose locks count
// while more than half of them agree (Redlock). It works with the others down or
// silent, and does not wait for them.
//
// There is no queue: waiters retry at random, in no order. A server that lost its
// data must stay away for a TTL. Tokens rise only while the servers' clocks agree
// to within three TTLs.
func NewMajority(clients []rueidis.Client, cfg Config) (*Locker, error) {
	if len(clients) < 3 || len(clients) > maxServers {
		return nil, invalid("there are %d clients; a majority needs 3 to %d", len(clients), maxServers)
	}
	l, err := newLocker(cfg, clients...)
	if err != nil {
		return nil, err
	}
	for _, client := range clients {
		l.servers = append(l.servers, l.newServer(client, true))
	}
	l.backend = majority{l}
	return l.withMetrics()
}

// checkDistinct refuses two clients of one server, which would vote twice.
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
type majority struct{ *Locker }

func (m majority) quorum() int { return len(m.servers)/2 + 1 }

// vote is one server's answer.
type vote struct {
	yes   bool
	kept  bool // the claim had the lock there already
	token int64
	err   error
}

// tally is the votes that came in time.
type tally struct {
	yes, no, kept int
	token         int64 // the highest
	err           error // the first
}

// poll asks every server, and returns as soon as the result is plain. The rest
// are answered behind.
func (m majority) poll(ctx context.Context, ask func(*server) vote) (t tally) {
	votes := make(chan vote, len(m.servers))
	began := time.Now()
	for _, s := range m.servers {
		m.pool.Go(func() { votes <- ask(s) })
	}
	var impatient <-chan time.Time
	for open := len(m.servers); open > 0 && t.yes < m.quorum() && (t.yes+open >= m.quorum() || t.yes+t.no < m.quorum()); open-- {
		if impatient == nil && t.yes+t.no >= m.quorum() {
			impatient = time.After(stragglerWait + time.Since(began))
		}
		select {
		case v := <-votes:
			t.count(v)
		case <-impatient:
			return t
		case <-ctx.Done():
			t.err = cmp.Or(t.err, ctx.Err())
			return t
		}
	}
	return t
}

func (t *tally) count(v vote) {
	switch {
	case v.err != nil:
		t.err = cmp.Or(t.err, v.err)
	case v.yes:
		t.yes, t.token = t.yes+1, max(t.token, v.token)
	default:
		t.no++
	}
	if v.kept {
		t.kept++
	}
}

// take asks every server for the lock, or to extend it.
func (m majority) take(ctx context.Context, c *claim, floor int64) tally {
	// Counting comes first: a release either sees the count and leaves its mark, or has ended ctx by now.
	c.unanswered.Add(int32(len(m.servers)))
	if err := ctx.Err(); err != nil {
		c.unanswered.Add(-int32(len(m.servers)))
		return tally{err: err}
	}
	return m.poll(ctx, func(s *server) vote {
		defer c.unanswered.Add(-1)
		a, err := s.acquire(m.stopping, c, 0, floor)
		return vote{yes: a.holds(), kept: a.word == replyKept, token: a.number, err: err}
	})
}

func (m majority) acquire(ctx context.Context, key string, wait bool) (grant, error) {
	for round, failures := 0, 0; ; round++ {
		if err := m.interrupted(ctx); err != nil {
			return grant{}, err
		}
		g, err := m.try(ctx, key)
		if g.waited = round > 0; err == nil {
			return g, nil
		}
		if failures++; errors.Is(err, ErrHeld) {
			failures = 0
		}
		if ctx.Err() == nil && (failures == attempts || failures == 0 && !wait) {
			return grant{}, err
		}
		m.pause(ctx, nil, rand.N(min(time.Millisecond<<min(round+1, 10), longestRetry)))
	}
}

// try takes two rounds. The second leaves the token with a majority, so that the
// next holder's, which shares a server with it, is higher.
func (m majority) try(ctx context.Context, key string) (grant, error) {
	c, sent := m.newClaim(key), time.Now()
	t := m.take(ctx, c, 0)
	token := t.token
	if t.yes >= m.quorum() {
		t = m.take(ctx, c, token)
	}

	var err error
	switch {
	case t.yes >= m.quorum() && time.Since(sent) <= m.cfg.TTL/2:
		return grant{claim: c, token: token, sent: sent, lasts: m.cfg.TTL}, nil
	case t.yes >= m.quorum():
		err = unavailable(errTooSlow)
	case t.yes+t.no >= m.quorum():
		err = ErrHeld
	default:
		err = m.tooFew(t)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonWait)
	defer cancel()
	_, _ = m.release(ctx, c) // what fails is retried behind
	return grant{}, err
}

func (m majority) tooFew(t tally) error {
	return unavailable(fmt.Errorf("%d of %d servers agreed: %w", t.yes, len(m.servers), cmp.Or(t.err, errors.New("the others are slow"))))
}

// renew also takes the lock on servers that lack it, so that the holder outlasts
// the loss of one that had it.
func (m majority) renew(ctx context.Context, c *claim, token int64) (bool, error) {
	switch t := m.take(ctx, c, token); {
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
		held, err := s.startRelease(c).Wait(m.stopping).AsBool()
		if err != nil {
			s.behind.add(c)
		}
		return vote{yes: err == nil, kept: held, err: err}
	})
	if t.yes < m.quorum() {
		return false, m.tooFew(t)
	}
	return t.kept > 0, nil // any majority shares a server with the one that held it
}
