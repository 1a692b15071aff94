// Package roll finds out when Redis has forgotten writes that it confirmed, and keeps
// everyone from trusting what is left until that has been mended.
//
// Redis loses writes from the end: a lagging replica or an old snapshot has all of them
// up to some point. So each instance follows every batch of writes with an increment of
// its own counter on that primary. A counter that is lower than it was confirmed to be
// proves a loss, and says which batches are gone. The instance hands those back from a
// tail that it keeps in memory.
//
// A counter warns only the instance that lost something, so another could sell first.
// That is what the roll call is for. The roll is stored beside the data, with the
// server's identity and the instances that are running. Whoever finds another identity
// there opens a call, and nobody uses that primary until each instance has checked its
// counter, or has been waited for long enough.
package roll

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	// defaultPatience lets a roll call end within three seconds.
	defaultPatience  = 2300 * time.Millisecond
	defaultTailBytes = 8 << 20
	// leaveWithin keeps Close short when Redis does not answer.
	leaveWithin = 300 * time.Millisecond
)

var (
	// ErrCalling is why commands wait, and are not sent in the end, during a roll call.
	ErrCalling = errors.New("the check that the server has lost no writes is still under way")
	// ErrForgotten replaces the reply to a write that ran on a server which was being
	// replaced, or had lost data. Whether the write stands is not known.
	ErrForgotten = errors.New("the server was replaced or lost writes during the call")
)

// Cause is why the roll was called.
type Cause string

// The causes, from the mildest.
const (
	Lost     Cause = "loss"     // a counter went back, on what seems the same server
	Failover Cause = "failover" // a replica was promoted
	Restart  Cause = "restart"  // the server came back from its own disk, which may be old
	Wipe     Cause = "wipe"     // everything is gone
)

// Loss describes what one primary has forgotten, or may have.
type Loss struct {
	Cause Cause
	// Serves reports whether a key is on that primary, and Tag routes a key to it.
	Serves func(key string) bool
	Tag    string

	// Proven is set if writes are gone that Redis had confirmed to this instance.
	// Without it, and without Doubt, perhaps no more is gone than its enrolment.
	Proven bool
	// Memos are what Remember kept of the writes that are gone, oldest first. There
	// can be some without proof, if Redis was too full to count them.
	Memos []string
	// Whole is false if more is gone than Memos reaches back to.
	Whole bool

	// Doubt is set in place of those three when a call ends, if writes may be gone that
	// no instance can vouch for: after a Restart or a Wipe, or with instances Missing.
	// One instance deals with it for all, but several may try at once.
	Doubt   bool
	Missing int
}

// Config is a package's part in the mechanism. Only Mend is required.
type Config struct {
	// Mend hands back what is lost, or marks it in Redis so that nobody relies on it. It
	// is called until it succeeds, and must be harmless to repeat. Its commands must be
	// Urgent, since the others wait for it.
	Mend func(ctx context.Context, loss Loss) error
	// Remember returns what Mend will need of a Durable command that has succeeded, or
	// "". It must be quick, and must not call the pipeline.
	Remember func(c *command.Command, reply *rueidis.RedisResult) string
	// Dismissed is called once if the data has been removed on purpose: see Dissolve. It
	// must not block, and must see to it that the owner stops.
	Dismissed func()
	// TailBytes bounds the memos for one primary. The default is 8 MiB.
	TailBytes int
	// Patience is how long the others wait if this instance does not answer a call. The
	// default and the least is 2.3 s.
	Patience time.Duration
	// Dozes lets an instance that has not written lately stop checking in, so that it
	// costs nothing. It still answers when the server is replaced or the roll is called,
	// but does not notice a wipe by itself.
	Dozes bool
	// Vouches is for an owner that relies on writes which its counter does not cover. Mend
	// is then also called, with no proof and no Cause, whenever the server may be another,
	// before the instance checks in there.
	Vouches bool
}

// Stats counts what one Member has seen.
type Stats struct {
	Losses int64 // times that it found writes of its own gone
	Calls  int64 // roll calls that it waited for
}

// Member is one Loader, Store, Locker or Filter on the rolls of its Name, one for each primary.
type Member struct {
	cfg      Config
	svc      *service.Service
	link     *link.Link
	prefix   string
	timeout  time.Duration // of one step of a check
	grace    time.Duration // for others on an empty server; it leaves a first call half of its time
	instance string
	logger   *slog.Logger

	subscribe     sync.Once
	listening     chan struct{}
	seats         sync.Map // *link.Server to *Seat
	losses, calls atomic.Int64
	dismissed     atomic.Bool
	openings      atomic.Uint64
}

// Join returns a member whose keys and channel start with prefix.
func Join(owner *service.Service, l *link.Link, prefix string, timeout time.Duration, logger *slog.Logger, cfg Config) *Member {
	cfg.Patience = max(cfg.Patience, defaultPatience)
	if cfg.TailBytes == 0 {
		cfg.TailBytes = defaultTailBytes
	}
	return &Member{
		cfg: cfg, svc: owner, link: l, prefix: prefix, instance: token.New(), logger: logger,
		timeout: max(timeout, checkWithin), grace: min(timeout/2, maxGrace), listening: make(chan struct{}),
	}
}

// Start enrols in the background, and leaves the rolls when the owner stops. Mend
// can be called from then on.
func (m *Member) Start() {
	m.link.OnStop(m.svc, m.leave)
	m.svc.Go(func() {
		for {
			view := m.link.View()
			for _, server := range view.Servers {
				m.Seat(server)
			}
			select {
			case <-view.Replaced:
			case <-m.svc.Stopping.Done():
				return
			}
		}
	})
}

// Seat returns the member's place on one primary's roll.
func (m *Member) Seat(server *link.Server) *Seat {
	found, ok := m.seats.Load(server)
	if !ok {
		fresh := newSeat(m, server)
		if found, ok = m.seats.LoadOrStore(server, fresh); !ok {
			m.svc.Go(func() {
				fresh.attend()
				if m.svc.Stopping.Err() == nil {
					m.seats.Delete(server)
				}
			})
		}
	}
	seat, _ := found.(*Seat)
	return seat
}

func (m *Member) eachSeat(visit func(*Seat)) {
	for _, found := range m.seats.Range {
		seat, _ := found.(*Seat)
		visit(seat)
	}
}

// Stats returns the counts since Join.
func (m *Member) Stats() Stats { return Stats{Losses: m.losses.Load(), Calls: m.calls.Load()} }

func (m *Member) channel() string { return channelOf(m.prefix) }

// Openings counts the times that a gate has opened. It rises before the first command passes.
func (m *Member) Openings() uint64 { return m.openings.Load() }

// Listening is closed once the member has subscribed to the calls, or has found that it cannot.
func (m *Member) Listening() <-chan struct{} { return m.listening }

// listen subscribes to the calls. That comes only after enrolment, so a subscriber
// where there is no roll shows that the roll has been wiped.
//
// On a Cluster it waits for the first check on every primary, or a slower one would
// take this very subscription for a sign of a wipe.
func (m *Member) listen() {
	for _, server := range m.link.View().Servers {
		if !m.Seat(server).tried.Load() {
			return
		}
	}
	m.subscribe.Do(func() {
		rouse := func() { m.eachSeat(func(s *Seat) { s.wake.Raise() }) }
		settled := sync.OnceFunc(func() { close(m.listening) })
		m.link.Subscribe(m.svc, link.Listener{
			Channel: m.channel(), Prefix: m.prefix, Logger: slog.New(slog.DiscardHandler),
			OnMessage: func(string) { rouse() }, OnState: func(link.State) { settled() },
		})
	})
}

// othersListen asks every primary, since each counts only the subscribers that it has itself.
func (m *Member) othersListen(ctx context.Context) bool {
	var (
		heard  atomic.Bool
		asking sync.WaitGroup
	)
	for _, server := range m.link.View().Servers {
		asking.Go(func() {
			if n, _ := server.Do(ctx, command.Command{Name: "PUBLISH", Args: []string{m.channel(), "anyone"}}).AsInt64(); n > 0 {
				heard.Store(true)
			}
		})
	}
	asking.Wait()
	return heard.Load()
}

// leave spares the others a wait for this instance. If it fails, they find it missing once.
// A dissolved roll would then stay for a day, and nobody waits for that Close, so it gets more time.
func (m *Member) leave() {
	within := leaveWithin
	if m.dismissed.Load() {
		within = m.timeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	var leaving sync.WaitGroup
	m.eachSeat(func(s *Seat) { leaving.Go(func() { s.leave(ctx) }) })
	leaving.Wait()
}
