package link

import (
	"context"
	"time"
)

// dial is one attempt to get the main connection.
type dial struct {
	began time.Time
	done  chan struct{}
	err   error
}

// pipelining hides a deadline, which makes rueidis pipeline the connection from then on.
// Until then it closes the connection when one caller's deadline passes, and so fails
// the commands of those who share it and have more time.
type pipelining struct{ context.Context }

func (pipelining) Deadline() (time.Time, bool) { return time.Time{}, false }

// startDial connects in the background. The caller holds the mutex.
//
// A dial can wait on a frozen primary while a later one finds its heir. If the old one
// then wakes, it still calls itself a primary, and would pass for the heir's successor.
// So a dial counts only if the address and the epoch are those with which it began.
func (s *Server) startDial(exclusive bool) *dial {
	s.watching.Do(func() { s.link.svc.Go(s.watch) })
	d := &dial{began: time.Now(), done: make(chan struct{})}
	addr, epoch := s.addr, s.Facts().Epoch
	s.link.svc.Go(func() {
		defer close(d.done)
		conn := &Conn{server: s, wire: s.dedicate(), exclusive: exclusive}
		ctx, cancel := context.WithTimeout(s.Gone, greetWithin)
		defer cancel()
		if !exclusive {
			ctx = pipelining{ctx}
		}
		facts, err := ask(ctx, conn.wire)
		if err == nil && facts.Run == "" {
			facts.Replicas, err = countReplicas(ctx, conn.wire)
		}
		if wire, guessed := conn.wire.(pinned); guessed && err != nil {
			wire.correct(ctx)
		}

		s.mu.Lock()
		defer s.mu.Unlock()
		if s.dialing == d {
			s.dialing = nil
		}
		switch {
		case addr != s.addr || epoch != s.Facts().Epoch: // the caller dials again
		case err != nil:
			d.err, s.refused = err, true
			s.link.troubled.Raise()
		case s.Gone.Err() != nil:
			d.err = errMoved
		default:
			s.admit(conn, facts)
			return
		}
		s.link.svc.Go(conn.wire.Close)
	})
	return d
}

// admit puts a new connection to use. The caller holds the mutex.
func (s *Server) admit(conn *Conn, found Facts) {
	// Without an identity, only an unbroken connection shows that the server is the same.
	known := s.Facts()
	gap := found.Run == "" && len(s.open) == 0
	found.Suspect = gap && known.Epoch > 0 && (s.refused || s.replicated)
	s.learn(found, gap || known.Epoch == 0 || found.Succeeds(known.Identity) || found.Run != "" && known.Run == "")
	s.refused = false

	conn.Epoch = s.Facts().Epoch
	s.open[conn], s.unclosed[conn] = true, true
	switch {
	case conn.exclusive && len(s.idle) < maxExclusive:
		s.rest(conn)
	case !conn.exclusive && s.main == nil:
		s.main = conn
	default:
		s.retire(conn)
	}
}
