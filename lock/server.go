package lock

import (
	"context"
	"embed"
	"log/slog"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

// maxQueue is the limit in lua/acquire.lua.
const maxQueue = 10_000

//go:embed lua/*.lua
var sources embed.FS

var (
	acquireScript = command.Join(sources, "acquire_free", "lock", "queue", "acquire")
	releaseScript = command.Join(sources, "release_alone", "lock", "queue", "release")
	renewScript   = command.Join(sources, "lock", "renew")
	restoreScript = command.Join(sources, "lock", "queue", "restore")
	markScript    = command.Join(sources, "mark")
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
	*pipeline.Pipeline
	subscriber *link.Subscriber
	pending    *pendingReleases
	ttl        string
	lasting    bool // it must not evict locks
	logger     *slog.Logger
	voting     service.Trouble // in a majority, where no caller hears of one server's failures
}

// newServer connects a Locker to Redis. Only one of a majority gets a breaker, since others can stand in for it.
func (l *Locker) newServer(client rueidis.Client, logger *slog.Logger, inMajority bool) *server {
	s := &server{ttl: millis(l.cfg.TTL), lasting: !l.cfg.AllowEviction, logger: logger}
	mend := func(ctx context.Context, loss roll.Loss) error { return l.handBack(ctx, s, loss) }
	s.Pipeline = pipeline.New(l.svc, pipeline.Config{
		Client: client, Timeout: l.cfg.RedisTimeout, Prefix: l.prefix, Logger: logger,
		NoBreaker: !inMajority, MinReplicas: l.cfg.MinReplicas,
		// An instance that has been silent for a TTL holds nothing any more.
		Roll: &roll.Config{Mend: mend, Patience: l.cfg.TTL, Vouches: true},
	})
	s.voting = service.Trouble{Logger: logger, Begins: "a server fails to vote", Ends: "a server votes again"}
	s.subscriber = s.Link().Subscribe(l.svc, link.Listener{
		Prefix: l.prefix, Channel: l.channel, Logger: logger,
		OnMessage: l.waiters.deliver, OnState: func(link.State) { l.waiters.alarm() },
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

// passesRoll is whether a holder's command is Urgent. It would also pass an open breaker, so then it is not.
func (s *server) passesRoll() bool { return s.OpenBreakers() == 0 }

// acquire takes the lock, or a place that lasts so long. A floor is the token of a
// claim that a majority has granted, and later tokens are raised above it.
func (s *server) acquire(ctx context.Context, c *claim, place time.Duration, floor int64) (answer, error) {
	call := acquireScript.Call(c.keys[:], c.owner, s.ttl, millis(place))
	call.Durable, call.Lasting = true, s.lasting
	if floor != 0 {
		call.Args = append(call.Args, strconv.FormatInt(floor, 10))
		call.Urgent = s.passesRoll()
	}
	reply, err := s.Do(ctx, call).ToMessage()
	if err != nil {
		if !command.ChangedNothing(err) {
			c.inDoubt.Store(true)
		}
		return answer{}, err
	}
	return parseAnswer(&reply)
}

func parseAnswer(reply *rueidis.RedisMessage) (answer, error) {
	if reply.IsInt64() {
		token, err := reply.AsInt64()
		return answer{word: replyGranted, number: token}, err
	}
	parts, err := reply.AsStrSlice()
	var fields [3]string
	copy(fields[:], parts)
	a := answer{word: fields[0]}
	if fields[1] != "" {
		a.number, err = strconv.ParseInt(fields[1], 10, 64)
	}
	if a.word == replyHeld {
		a.rival = fields[2]
	}
	if a.word == replyQueued {
		left, _ := strconv.ParseInt(fields[2], 10, 64)
		a.leaseLeft = time.Duration(left) * time.Millisecond
	}
	return a, err
}

func (s *server) renew(ctx context.Context, c *claim) (bool, error) {
	call := renewScript.Call(c.keys[:], c.owner, s.ttl)
	call.Durable, call.Urgent = true, true
	return s.Do(ctx, call).AsBool()
}

// awaitsReplicas reports whether a grant of this lock has replicas to wait for.
func (s *server) awaitsReplicas(c *claim, minReplicas int) bool {
	if minReplicas != 0 {
		return minReplicas > 0
	}
	view := s.Link().View()
	return len(view.Servers) == 0 || view.Servers[view.Owner(c.keys[0])].Attached() > 0
}

// startRelease gives up the lock or the place. Its reply says whether the claim held the lock.
//
// An acquire request that got no answer may still be on its way, arrive after the
// release, and take the lock for a caller who has left. So in that case the release
// leaves a tombstone, which makes Redis ignore the late request.
//
// While the roll is called, what looks like room may belong to a holder who has yet to hand
// its lock back. A hand-off would take it from that holder, so waiters are left to poll.
func (s *server) startRelease(c *claim) pipeline.Call {
	call := releaseScript.Call(c.keys[:], c.owner, s.ttl)
	if c.inDoubt.Load() || c.unanswered.Load() > 0 {
		call.Args = append(call.Args, "tombstone")
	}
	if !s.Trusted(c.keys[0]) {
		call.Args = append(call.Args, "quiet")
	}
	call.Urgent = s.passesRoll()
	return s.Start(call)
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
