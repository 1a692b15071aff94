package roll

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	checkEvery = 500 * time.Millisecond
	// urgentEvery is the time between checks while the gate is closed.
	urgentEvery = 50 * time.Millisecond
	// checkWithin is the least time for a step. An owner with a longer timeout gets that.
	checkWithin = 2 * time.Second
	// An instance that Dozes does so this long after its last write. It still checks in
	// now and then, since the roll forgets its counter after a day.
	dozeAfter  = 10 * time.Second
	dozeChecks = time.Hour
	// reconnectTakes is how long running instances need to find a server that is back.
	reconnectTakes = 350 * time.Millisecond
)

//go:embed roll.lua
var source string

var script = command.NewScript(source)

// progress is what the steps of one check tell the next.
type progress struct {
	empty    string
	accepted int64  // the count up to which losses have been mended
	dealt    string // the call whose doubts have been dealt with
}

// attend checks in until the owner stops or the primary is gone.
func (s *Seat) attend() {
	defer close(s.attended)
	m := s.member
	ctx, cancel := service.Either(m.svc.Stopping, s.server.Gone)
	defer cancel()
	trouble := service.Trouble{Logger: m.logger, Begins: "checking for lost writes fails", Ends: "checking for lost writes works again"}
	for ctx.Err() == nil {
		replaced := s.server.Facts().Replaced
		this := s.beginRound()
		err := s.check(ctx)
		s.endRound(this, err)

		pause := s.pause()
		if err != nil {
			pause = 4 * urgentEvery
			s.tried.Store(true)
			s.heard.Store(0)
		}
		if !m.dismissed.Load() {
			trouble.Note(ctx, err)
		}
		select {
		case <-time.After(pause):
		case <-s.wake:
		case <-replaced:
		case <-ctx.Done():
		}
	}
}

func (s *Seat) beginRound() *round {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.round = s.round, &round{done: make(chan struct{})}
	return s.running
}

func (s *Seat) endRound(r *round, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.err, s.running = err, nil
	close(r.done)
}

func (s *Seat) pause() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.Open(s.server.Facts().Epoch):
		return urgentEvery
	case s.member.cfg.Dozes && s.uncounted == 0 && time.Since(s.wrote) > dozeAfter:
		return dozeChecks
	}
	return checkEvery
}

// check goes through the steps of roll.lua, until the gate is open or there is nothing to do but wait.
func (s *Seat) check(ctx context.Context) error {
	dialing, cancel := context.WithTimeout(ctx, s.member.timeout)
	defer cancel()
	conn, err := s.server.Conn(dialing)
	if err != nil {
		return err
	}
	defer conn.Release()
	facts := s.server.Facts()
	if facts.Epoch != conn.Epoch {
		return nil
	}

	if err := s.vouch(ctx, facts.Epoch); err != nil {
		return err
	}

	p := progress{empty: emptyUnknown}
	for range 8 {
		asked := s.snapshot(facts.Epoch)
		reply, err := s.ask(ctx, conn, facts, asked, p)
		if err != nil {
			return err
		}
		s.heard.Store(facts.Epoch)
		switch reply[0] {
		case "empty":
			p.empty = s.explainEmpty(ctx, facts, asked.confirmed > 0)
		case "lost":
			stored, _ := strconv.ParseInt(reply[1], 10, 64)
			p.accepted, err = s.mend(ctx, stored, Cause(reply[2]))
			s.unmended = err != nil
		case "doubt":
			p.dealt = reply[1]
			missing, _ := strconv.Atoi(reply[3])
			err = s.doubt(ctx, Cause(reply[2]), missing)
		case "dismissed":
			s.member.dismiss()
			return errDismissed
		case "waiting":
			s.settle(asked, facts, false)
			return nil
		default:
			s.settle(asked, facts, true)
			return nil
		}
		if err != nil {
			return err
		}
	}
	return errors.New("the roll keeps changing")
}

// standing is the seat's side of one step.
type standing struct {
	confirmed, wanted int64 // the count that Redis must have, and the one that it is to have
	closings          uint64
	uncounted         int // the batches that wanted stands for
}

func (s *Seat) snapshot(epoch uint64) standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := standing{confirmed: s.confirmed, closings: s.closings}
	switch {
	case s.confirmed == 0:
		st.wanted = firstCount
	case s.uncounted > 0 && s.Open(epoch):
		st.wanted, st.uncounted = s.confirmed+1, s.uncounted
	case s.uncounted > 0:
		// The server may be another by now. Asking for a count that it cannot have
		// makes those batches look lost, so that their memos are handed back.
		st.confirmed++
	}
	return st
}

func (s *Seat) ask(ctx context.Context, conn *link.Conn, facts *link.Facts, st standing, p progress) ([4]string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.member.timeout)
	defer cancel()
	m, cause := s.member, Restart
	if facts.Promoted {
		cause = Failover
	}
	loss := ""
	switch {
	case p.accepted >= st.confirmed:
		loss = "mended"
	case s.unmended:
		loss = "reported"
	}
	call := script.Call([]string{s.key}, m.instance, facts.Run, facts.Promotion, string(cause), p.empty,
		strconv.FormatInt(st.confirmed, 10), strconv.FormatInt(max(st.wanted, p.accepted), 10),
		strconv.FormatInt(m.cfg.Patience.Milliseconds(), 10), p.dealt, m.channel(), loss)
	result := conn.Do(ctx, call)
	if command.Replied(result.Error(), "ASK") {
		result = m.link.Follow(ctx, call)
	}
	var reply [4]string
	words, err := result.AsStrSlice()
	if err != nil {
		return reply, fmt.Errorf("checking %s: %w", s.key, err)
	}
	copy(reply[:], words)
	return reply, nil
}

// settle opens or closes the gate, by a reply that found the counter in order.
func (s *Seat) settle(asked standing, facts *link.Facts, trusted bool) {
	s.tried.Store(true)
	s.unmended = false
	s.member.listen()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed = max(s.confirmed, asked.wanted)
	s.uncounted -= asked.uncounted
	switch {
	case !trusted:
		if !s.calling {
			s.member.calls.Add(1)
		}
		s.closeGate()
	case s.closings != asked.closings: // a batch has found trouble since
	case facts.Suspect && time.Since(facts.Since) < reconnectTakes:
		// With no identity to compare, nobody opens a call for a new server. An
		// instance that lost something does, and this leaves it the time.
	case !s.Open(facts.Epoch):
		s.opened.Store(s.member.openings.Add(1))
		if !s.Open(facts.Epoch) && s.uncounted == 0 {
			s.tail.cut(s.confirmed) // what was only noted may be gone, and must not come back with a later loss
		}
		s.trusted.Store(facts.Epoch)
	}
	s.calling = !trusted
}
