// Package remote is the level in Redis: the commands and scripts on entries, the
// leases that they grant, the messages that they publish, and reads from replicas.
//
// A lease lives in its entry's own key. A load may read a row, a writer may then
// commit and invalidate, and only then the load's fill may arrive. The invalidation
// has removed the lease with the key, so that fill is refused.
package remote

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

// Redis is one cache's way to the primaries. A method that returns a Call starts
// one command, and does not block.
type Redis struct {
	Log *generation.Log

	cfg     pipeline.Config
	pipe    *pipeline.Pipeline
	keys    entry.Keyspace
	origin  string
	hearing atomic.Int32 // a link.State
}

// New returns a Redis that is used until the owner stops.
func New(owner *service.Service, keys entry.Keyspace, cfg pipeline.Config) *Redis {
	pipe := pipeline.New(owner, cfg)
	return &Redis{Log: generation.New(pipe, keys), cfg: cfg, pipe: pipe, keys: keys, origin: token.New()}
}

// Origin tells this Loader from all others, in messages and in scopes.
func (r *Redis) Origin() string { return r.origin }

// Pipeline returns the way to Redis for what is not an entry.
func (r *Redis) Pipeline() *pipeline.Pipeline { return r.pipe }

// Link returns what all users of the client share.
func (r *Redis) Link() *link.Link { return r.pipe.Link() }

// Health returns how many commands have failed, and how many primaries are being skipped.
func (r *Redis) Health() (failures int64, openBreakers int) {
	return r.pipe.Failures(), r.pipe.OpenBreakers()
}

// Slow reports whether the key's primary answers too slowly for a reader to wait for it.
func (r *Redis) Slow(key string) bool { return r.pipe.Slow(key) }

// TimeIn returns Redis's time after d, in Unix milliseconds.
func (r *Redis) TimeIn(d time.Duration) int64 { return r.Link().RedisTime(time.Now().Add(d)) }

// FreshFor returns how long an entry stays fresh, which is negative once it is stale.
func (r *Redis) FreshFor(e entry.Entry) time.Duration {
	const century = 100 * 365 * 24 * 3600 * 1000 // more could overflow a Duration
	return time.Duration(min(e.FreshUntil-r.TimeIn(0), century)) * time.Millisecond
}

// Read replies with the entry, or nil.
func (r *Redis) Read(id string) pipeline.Call { return r.pipe.Start(readCommand(id)) }

func readCommand(id string) command.Command { return command.Command{Name: "GET", Keys: []string{id}} }

// AwaitEntry takes the reply to Read. A missing key, or one of another type, is an empty entry.
func AwaitEntry(ctx context.Context, read pipeline.Call) (entry.Entry, error) {
	raw, err := read.Wait(ctx).ToString()
	if err != nil && !rueidis.IsRedisNil(err) && !command.Replied(err, "WRONGTYPE") {
		return entry.Entry{}, errs.Wrap(cacheerr.ErrUnavailable, err)
	}
	return entry.Parse(raw), nil
}

// ReadOrLease replies with the entry, or with nil if there was none and the
// token now holds the lease.
func (r *Redis) ReadOrLease(id, token string) pipeline.Call {
	words := []string{id, entry.Lease(token), "NX", "GET", "PX", leaseMillis}
	return r.pipe.Start(command.Command{Name: "SET", Keys: words[:1], Args: words[1:]})
}

// Seize replaces whatever is there by a lease.
func (r *Redis) Seize(id, token string) pipeline.Call {
	return r.pipe.Start(command.Command{Name: "SET", Keys: []string{id}, Args: []string{entry.Lease(token), "PX", leaseMillis}})
}

// Acquire replies with two strings. If the first is neither of these, the second is
// an entry that the caller has not seen.
const (
	Leased = "leased" // the token holds the lease
	Held   = "held"   // the second string is the token that does
)

// Acquire asks for the lease on an entry whose fingerprint the caller has seen. If
// it will wait for another holder, that one publishes when it is done. It takes the lease
// from the holder named by ousted, if any.
func (r *Redis) Acquire(id, token, seen, ousted string, willWait bool) pipeline.Call {
	waits := entry.None
	if willWait {
		waits = "w"
	}
	return r.pipe.Start(acquireScript.Call([]string{id}, token, leaseMillis, seen, waits, ousted))
}

func (r *Redis) renew(id, token string) pipeline.Call {
	return r.pipe.Start(renewScript.Call([]string{id}, token, leaseMillis))
}

// Release ends the token's lease, and replies whether the entry that was seen is still there.
func (r *Redis) Release(id, token, seen string) pipeline.Call {
	return r.pipe.Start(releaseScript.Call([]string{id}, token, seen, r.keys.Channel()))
}

// Fill stores a result, and replies whether the token still held the lease. With
// announce, every instance also drops its copy, and the fill is durable.
func (r *Redis) Fill(id, token string, f entry.Fill, announce bool) pipeline.Call {
	words := append(make([]string, 0, 6), id, entry.LeasedBy(token), f.Text(r.TimeIn(f.Fresh)), millis(f.Kept), r.keys.Channel())
	if announce {
		return r.pipe.Start(durable(fillScript.Call(r.withNotice(id), append(words[1:], r.dropMessage(id))...)))
	}
	return r.pipe.Start(fillScript.Call(words[:1], words[1:]...))
}

// Replaced takes the reply to a Fill that announces. Its second result is for PassOn.
func (r *Redis) Replaced(ctx context.Context, id string, fill pipeline.Call) (filled, suspect bool) {
	reply, _ := fill.Wait(ctx).AsInt64()
	return reply != 0, r.suspect(id, reply)
}

// SetTTL gives an entry a new life, and replies whether there was one. Every instance drops its copy.
func (r *Redis) SetTTL(id string, fresh, stale time.Duration) pipeline.Call {
	until := strconv.FormatInt(r.TimeIn(fresh), 10)
	return r.pipe.Start(durable(setTTLScript.Call([]string{id}, until, millis(stale), r.keys.Channel(), r.dropMessage(id))))
}

func (r *Redis) dropMessage(id string) string { return r.message(VerbDrop, id) }

func (r *Redis) message(verb, id string) string {
	var series string
	if view := r.Log.Latest(); view != nil {
		series = view.Series()
	}
	return Message{verb, r.origin + "." + series, id}.String()
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
