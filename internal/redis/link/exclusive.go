package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxExclusive bounds the connections on which writes wait for one primary's replicas.
	maxExclusive = 8
	// spareFor is how long all but one of them stay open unused. Each has a megabyte of buffers.
	spareFor = 3 * time.Second
)

// ErrAllWaiting is why a write is not sent while a replica stalls.
var ErrAllWaiting = errors.New("every connection is waiting for the replicas (MinReplicas)")

// Exclusive returns a connection for a command that blocks. Its errors match batch.ErrNotSent.
func (s *Server) Exclusive(ctx context.Context) (*Conn, error) {
	ctx, cancel := service.Sooner(ctx)
	defer cancel()
	select {
	case s.places <- struct{}{}:
	case <-ctx.Done():
		return nil, errs.Wrap(batch.ErrNotSent, ErrAllWaiting)
	}
	for {
		conn, d := s.idleOrDial()
		if conn != nil {
			return conn, nil
		}
		var err error
		select {
		case <-d.done:
			err = d.err
		case <-ctx.Done():
			err = fmt.Errorf("connecting to Redis: %w", ctx.Err())
		}
		if err != nil {
			<-s.places
			return nil, errs.Wrap(batch.ErrNotSent, err)
		}
	}
}

// Spare returns an exclusive connection if one is idle, and otherwise nil. With none open,
// it dials one for the next time.
//
// A connection with one user is quicker than the shared one: rueidis writes and reads
// it on the caller's goroutine, and so need not wake two others.
func (s *Server) Spare() *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		if len(s.open) == 1 && time.Since(s.spareDialed) > redialAfter {
			s.spareDialed = time.Now()
			s.startDial(true)
		}
		return nil
	}
	select {
	case s.places <- struct{}{}:
		return s.takeIdle()
	default:
		return nil
	}
}

func (s *Server) idleOrDial() (*Conn, *dial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return nil, s.startDial(true)
	}
	return s.takeIdle(), nil
}

// takeIdle needs the mutex.
func (s *Server) takeIdle() *Conn {
	conn := s.idle[len(s.idle)-1]
	s.idle = slices.Delete(s.idle, len(s.idle)-1, len(s.idle)) // a pointer left behind would keep its buffers
	conn.users++
	return conn
}

// rest needs the mutex. Connections are taken from the end, so the first has rested longest.
func (s *Server) rest(conn *Conn) {
	conn.rested = time.Now()
	s.idle = append(s.idle, conn)
}

// closeSpares gives up the connections that a burst of writes or a stalled replica has left behind.
func (s *Server) closeSpares() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.idle) > 1 && time.Since(s.idle[0].rested) > spareFor {
		s.retire(s.idle[0])
		s.idle = slices.Delete(s.idle, 0, 1)
	}
}
