package lock

import (
	"cmp"
	"context"
	"time"
)

// stragglerWait is how long a split vote waits for the servers that have not answered.
const stragglerWait = 20 * time.Millisecond

// vote is one server's answer.
type vote struct {
	yes   bool
	kept  bool // the claim had the lock there already
	token int64
	rival string // who has the lock there instead
	err   error
}

// tally is the votes that came in time.
type tally struct {
	yes, no, kept int
	token         int64    // the highest
	err           error    // the first
	rivals        []string // one for each no
}

// poll asks every server, and returns as soon as the result is plain. The other
// requests finish in the background.
func (m majority) poll(ctx context.Context, ask func(*server) vote) (t tally) {
	votes := make(chan vote, len(m.servers))
	began := time.Now()
	for _, s := range m.servers {
		m.svc.Go(func() { votes <- ask(s) })
	}
	var impatient <-chan time.Time
	for open := len(m.servers); open > 0 && !t.decided(open, m.quorum()); open-- {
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

// decided reports whether the votes that are still open can no longer change the result.
// A lost vote stays undecided until a quorum has answered, which tells a rival from an outage.
func (t *tally) decided(open, quorum int) bool {
	won := t.yes >= quorum
	lost := t.yes+open < quorum
	quorumAnswered := t.yes+t.no >= quorum
	return won || lost && quorumAnswered
}

// rivalHas reports whether one rival holds so many of the servers.
func (t *tally) rivalHas(servers int) bool {
	held := map[string]int{}
	for _, rival := range t.rivals {
		held[rival]++
		if held[rival] == servers {
			return true
		}
	}
	return false
}

func (t *tally) count(v vote) {
	switch {
	case v.err != nil:
		t.err = cmp.Or(t.err, v.err)
	case v.yes:
		t.yes++
		t.token = max(t.token, v.token)
	default:
		t.no++
		t.rivals = append(t.rivals, v.rival)
	}
	if v.kept {
		t.kept++
	}
}
