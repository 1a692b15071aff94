package link

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// redialAfter is how long one dial may keep another from starting. The address
	// may lead elsewhere by then, while the first waits on a frozen server.
	redialAfter = time.Second
	// greetWithin bounds the questions to a new connection.
	greetWithin = 5 * time.Second
	// maxAbandoned bounds the calls that keep a place in the client's ring after their callers have left.
	maxAbandoned = 128
)

var errMoved = errors.New("the primary has moved")

// Server is the primary of some slots, whichever process that is at the moment.
type Server struct {
	// Tag is a hash tag, with its braces, that routes to this primary.
	Tag string
	// Gone ends when no primary has this Tag any more, or the link stops.
	Gone context.Context

	link     *Link
	stop     context.CancelFunc
	watching sync.Once // from the first dial on
	facts    atomic.Pointer[Facts]
	places   chan struct{} // one element for each exclusive connection in use
	pings    *batch.Queue[struct{}, Latency]
	doubted  atomic.Bool // something has broken, so the next visit is due
	// vanished is the last time that a replica was seen to leave.
	vanished atomic.Pointer[departure]

	mu          sync.Mutex
	addr        string
	main        *Conn
	open        map[*Conn]bool // all that are not retired
	unclosed    map[*Conn]bool // those, and retired ones that are still in use
	idle        []*Conn        // exclusive ones
	spareDialed time.Time
	dialing     *dial // the latest, while it runs
	refused     bool  // a dial has failed since the last connection
	replicated  bool  // it has had a replica
}

func newServer(l *Link, tag, addr string) *Server {
	s := &Server{Tag: tag, link: l, addr: addr, open: map[*Conn]bool{}, unclosed: map[*Conn]bool{}, places: make(chan struct{}, maxExclusive)}
	s.Gone, s.stop = context.WithCancel(l.svc.Stopping)
	s.facts.Store(&Facts{Replaced: make(chan struct{})})
	s.pings = batch.New(batch.Config[struct{}, Latency]{
		Send: s.ping, Timeout: pingWithin, MaxWeight: 1, Eager: 1, MaxInFlight: 1, MaxWaiting: 1, Senders: l.svc,
	})
	s.followSentinel()
	return s
}

// Facts returns what is known of the server.
func (s *Server) Facts() *Facts { return s.facts.Load() }

// Addr returns the primary's address. It is empty for a single server.
func (s *Server) Addr() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr
}

// Do sends one command on the shared connection.
func (s *Server) Do(ctx context.Context, c command.Command) rueidis.RedisResult {
	conn, err := s.Conn(ctx)
	if err != nil {
		return rueidis.NewErrorResult(err)
	}
	defer conn.Release()
	return conn.Do(ctx, c)
}

// Conn returns the connection that all share. Its errors match batch.ErrNotSent.
func (s *Server) Conn(ctx context.Context) (*Conn, error) {
	conn, d := s.mainOrDial()
	if conn != nil {
		return conn, nil
	}
	ctx, cancel := service.Sooner(ctx)
	defer cancel()
	for ; conn == nil; conn, d = s.mainOrDial() {
		select {
		case <-d.done:
			if d.err != nil {
				return nil, errs.Wrap(batch.ErrNotSent, d.err)
			}
		case <-time.After(retryEvery): // another dial may be due, or have won
		case <-ctx.Done():
			return nil, errs.Wrapf(batch.ErrNotSent, "connecting to Redis: %w", ctx.Err())
		}
	}
	return conn, nil
}

func (s *Server) mainOrDial() (*Conn, *dial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.main != nil {
		s.main.users++
		return s.main, nil
	}
	if s.dialing == nil || time.Since(s.dialing.began) >= redialAfter {
		s.dialing = s.startDial(false)
	}
	return nil, s.dialing
}

// distrust gives up every connection, unless the one that failed has been given up already.
// What broke one has usually broken the others, and no caller should have to find that out.
func (s *Server) distrust(failed *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !failed.retired {
		s.retireAll()
		s.link.troubled.Raise()
	}
}

// suspect follows a call that ran out of time, and leaves the verdict to a visit.
//
// The call may have had little time left, or this process may be busy. If that cost every
// connection, the next calls would spend their time on dials and time out too, for as long
// as the load lasted.
func (s *Server) suspect(late *Conn) {
	// Without an identity, the next dial must find no connection open, or it takes the server for the same.
	if s.Facts().Run == "" || late.abandoned.Add(1) > maxAbandoned {
		s.distrust(late)
		return
	}
	s.doubted.Store(true)
	if late.exclusive { // rueidis has closed it, or it is still blocked
		s.mu.Lock()
		defer s.mu.Unlock()
		s.retire(late)
	}
}

func (s *Server) hangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retireAll()
}

func (s *Server) moveTo(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.addr != addr {
		s.addr, s.dialing = addr, nil
		s.abandonAll()
	}
}

// abandonAll also cuts the calls short that are on their way, for a server that is a primary no longer.
func (s *Server) abandonAll() {
	for conn := range s.unclosed {
		s.close(conn)
	}
	s.retireAll()
}

func (s *Server) retireAll() {
	for conn := range s.open {
		s.retire(conn)
	}
	s.main, s.idle = nil, nil
}

// retire closes a connection once nobody uses it, so that calls on their way still get their answers.
func (s *Server) retire(conn *Conn) {
	conn.retired = true
	delete(s.open, conn)
	if conn.users == 0 {
		s.close(conn)
	}
}

func (s *Server) close(conn *Conn) {
	if s.unclosed[conn] {
		delete(s.unclosed, conn)
		s.link.svc.Go(conn.wire.Close)
	}
}
