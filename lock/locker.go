package lock

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/internal/token"
)

// Locker hands out the locks of one Name. It is safe for concurrent use, and holds
// any number of locks over the same few connections.
type Locker struct {
	cfg      Config
	prefix   string
	channel  string // on which this Locker's waiters are woken
	logger   *slog.Logger
	servers  []*server
	backend  backend
	waiters  waiters
	marks    marks
	counters counters
	now      func() time.Time // this machine's clock

	mu   sync.Mutex
	held map[*Lock]bool // outermost locks; nil after Close
	// handBacks counts the times that the held locks were listed for a server. It rises under mu.
	handBacks atomic.Uint64

	svc *service.Service
}

// backend is where a Locker keeps its locks.
type backend interface {
	// acquire leaves nothing behind when it fails.
	acquire(ctx context.Context, name lockName, k kind, wait bool) (*Lock, error)
	renew(ctx context.Context, c *claim, token int64) (held bool, err error)
	// release is retried in the background when it fails.
	release(ctx context.Context, c *claim) (held bool, err error)
}

// grant is a lease that lasts so long from the time at which its request was sent.
type grant struct {
	claim  *claim
	token  int64
	sent   time.Time
	lasts  time.Duration
	waited bool
	// handBacks is the Locker's count from before the request was sent.
	handBacks uint64
}

// New checks the config and returns a Locker. It does not wait for Redis.
func New(client rueidis.Client, cfg Config) (*Locker, error) {
	l, err := newLocker(cfg, client)
	if err != nil {
		return nil, err
	}
	l.servers = []*server{l.newServer(client, l.logger, false)}
	l.backend = single{l, l.servers[0]}
	return l.start()
}

// start is the last step of building a Locker.
func (l *Locker) start() (*Locker, error) {
	for _, s := range l.servers {
		s.Enrol()
		l.svc.Go(func() { l.keepSwept(s) })
	}
	return l.withMetrics()
}

func newLocker(cfg Config, clients ...rueidis.Client) (*Locker, error) {
	if slices.Contains(clients, nil) {
		return nil, errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	if err := errors.Join(cfg.complete(), checkDistinct(clients)); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	l := &Locker{
		cfg:     cfg,
		prefix:  prefixOf(cfg.Name),
		channel: prefixOf(cfg.Name) + token.New(),
		logger:  settings.Logger(cfg.Logger, "lock", cfg.Name),
		waiters: waiters{byOwner: map[string]*waiter{}},
		marks:   marks{byKey: map[string]mark{}, limit: maxJobs},
		now:     time.Now,
		held:    map[*Lock]bool{},
		svc:     service.New(),
	}
	return l, nil
}

func (l *Locker) newClaim(key string, k kind) *claim {
	return newClaim(holderKey(l.prefix, key), l.channel, token.New(), k)
}

// interrupted says why a wait must end, if it must.
func (l *Locker) interrupted(ctx context.Context) error {
	if l.svc.Closing.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// pause waits for d, a signal or an interruption.
func (l *Locker) pause(ctx context.Context, woken service.Signal, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-woken:
	case <-timer.C:
	case <-ctx.Done():
	case <-l.svc.Closing.Done():
	}
}

// Close ends the contexts of all held locks, releases them, and turns waiters
// away, within five seconds in all. It reports releases that Redis did not confirm;
// those leases run out by themselves. The clients stay open. Later calls return
// ErrClosed, and a second Close returns nil.
func (l *Locker) Close() error {
	return l.svc.Close(service.Shutdown{Begin: l.releaseAll, Finish: func(ctx context.Context, _ int) error {
		if !service.Until(ctx, func() bool { return l.unreleased() == 0 }) {
			return errs.Wrapf(ErrUnavailable, "%d locks or places were left to run out", l.unreleased())
		}
		return nil
	}})
}

// releaseAll ends every context before it releases any lock. It leaves a job's lock to Once,
// which must first record the run if it succeeds, or the next waiter would repeat it.
func (l *Locker) releaseAll() {
	l.mu.Lock()
	held := l.held
	l.held = nil
	l.mu.Unlock()
	claims := make([]*claim, 0, len(held))
	for lock := range held {
		lock.lease.End(errLostToClose)
		if !lock.claim.kind.job {
			claims = append(claims, lock.claim)
		}
	}
	for _, s := range l.servers {
		s.pending.addAll(claims)
	}
}

func (l *Locker) releaseLater(c *claim) {
	for _, s := range l.servers {
		s.pending.add(c)
	}
}

// unreleased counts the releases that still stand between others and a lock: those
// that the best majority of servers waits for.
func (l *Locker) unreleased() int {
	sizes := make([]int, len(l.servers))
	for i, s := range l.servers {
		sizes[i] = s.pending.size()
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/2]
}
