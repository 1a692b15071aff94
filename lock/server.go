package lock

import (
	"context"
	"embed"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const maxQueue = 10_000

//go:embed lua/*.lua
var sources embed.FS

var (
	acquireScript = command.Join(sources, "lock", "acquire_free", "queue", "acquire")
	releaseScript = command.Join(sources, "release_alone", "lock", "queue", "release")
	renewScript   = command.Join(sources, "renew")

	maxQueueText = strconv.Itoa(maxQueue)
)

// The replies of lua/acquire.lua.
const (
	replyGranted = "granted"
	replyKept    = "kept"
	replyQueued  = "queued"
	replyHeld    = "held"
	replyFull    = "full"
)

// server is one deployment of Redis: a single server, a Sentinel group or a Cluster.
type server struct {
	plain      *pipeline.Pipeline
	replicated *pipeline.Pipeline // waits for MinReplicas
	subscriber *link.Subscriber
	pending    *pendingReleases
	ttl        string
	logger     *slog.Logger
	voting     service.Trouble // in a majority, where no caller hears of one server's failures
}

// newServer connects a Locker to Redis. A breaker suits only a server that others can stand in for.
func (l *Locker) newServer(client rueidis.Client, logger *slog.Logger, breaker bool) *server {
	cfg := pipeline.Config{
		Client: client, Timeout: l.cfg.RedisTimeout, Prefix: l.prefix, Logger: logger, NoBreaker: !breaker,
	}
	s := &server{plain: pipeline.New(l.svc, cfg), ttl: millis(l.cfg.TTL), logger: logger}
	s.voting = service.Trouble{Logger: logger, Begins: "a server fails to vote", Ends: "a server votes again"}
	s.replicated = s.plain
	if l.cfg.MinReplicas > 0 {
		cfg.MinReplicas = l.cfg.MinReplicas
		cfg.NoBreaker = true
		s.replicated = pipeline.New(l.svc, cfg)
	}
	s.subscriber = s.plain.Link().Subscribe(l.svc, link.Listener{
		Prefix: l.prefix, Channel: l.channel, Logger: logger,
		OnMessage: l.waiters.deliver, OnState: func(link.State) { l.waiters.wakeAll() },
	})
	s.pending = newPendingReleases(l.cfg.TTL)
	trouble := &service.Trouble{Logger: logger, Begins: "releases fail, so locks stay taken until their TTL", Ends: "releases work again"}
	l.svc.Retry(s.pending.added, trouble, s.pending.prune, s.retryReleases)
	return s
}

// answer is a reply of lua/acquire.lua.
type answer struct {
	word      string
	number    int64 // the token or the ticket
	leaseLeft time.Duration
	rival     string // the owner who holds the lock, if the reply names one
}

func (a answer) holds() bool { return a.word == replyGranted || a.word == replyKept }

// acquire takes the lock, or a place that lasts so long. It raises later tokens above floor.
func (s *server) acquire(ctx context.Context, c *claim, place time.Duration, floor int64) (answer, error) {
	call := acquireScript.Call(c.keys, c.owner, s.ttl, millis(place), maxQueueText, strconv.FormatInt(floor, 10))
	call.Durable = true
	parts, err := s.replicated.Do(ctx, call).AsStrSlice()
	if err != nil {
		if !command.ChangedNothing(err) {
			c.inDoubt.Store(true)
		}
		return answer{}, err
	}
	var fields [3]string
	copy(fields[:], parts)
	a := answer{word: fields[0]}
	if fields[1] != "" {
		a.number, err = strconv.ParseInt(fields[1], 10, 64)
	}
	if a.word == replyHeld {
		a.rival, _, _ = strings.Cut(fields[2], " ")
	}
	if a.word == replyQueued {
		left, _ := strconv.ParseInt(fields[2], 10, 64)
		a.leaseLeft = time.Duration(left) * time.Millisecond
	}
	return a, err
}

func (s *server) renew(ctx context.Context, c *claim) (bool, error) {
	call := renewScript.Call(c.keys[:1], c.owner, s.ttl)
	call.Durable = true
	return s.replicated.Do(ctx, call).AsBool()
}

// startRelease gives up the lock or the place. Its reply says whether the claim held the lock.
//
// An acquire request that got no answer may still be on its way, arrive after the
// release, and take the lock for a caller who has left. So in that case the release
// leaves a tombstone, which makes Redis ignore the late request.
func (s *server) startRelease(c *claim) pipeline.Call {
	tombstone := "0"
	if c.inDoubt.Load() || c.unanswered.Load() > 0 {
		tombstone = "1"
	}
	return s.plain.Start(releaseScript.Call(c.keys, c.owner, s.ttl, tombstone))
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
