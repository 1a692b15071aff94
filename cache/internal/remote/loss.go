package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// rollCallTakes is the longest that a caller waits for a roll call.
	rollCallTakes = 3 * time.Second
	// tendEvery is how often a cache that is being read touches its log and its rolls.
	tendEvery = 5 * time.Second
)

// Enrol puts the instance on the roll. Config.Roll's Mend can be called from then on.
func (r *Redis) Enrol(owner *service.Service) {
	r.pipe.Enrol()
	owner.Go(func() { r.tend(owner.Stopping) })
}

// tend keeps an allkeys-* policy from taking the log or a roll for unused, since the
// loss of either costs every entry.
func (r *Redis) tend(ctx context.Context) {
	var before, now bool
	for service.Sleep(ctx, tendEvery) {
		before, now = now, r.Log.Used()
		if !before || !now { // a lone read does not make a cache busy
			continue
		}
		_, _ = r.Log.Read().Wait()
		for _, server := range r.Link().View().Servers {
			_ = r.pipe.Verify(ctx, r.keys.Prefix()+server.Tag)
		}
	}
}

// Safety returns the counts of the defences against lost writes.
func (r *Redis) Safety() pipeline.Safety { return r.pipe.Safety() }

// Openings stands still for as long as no primary may have been replaced.
func (r *Redis) Openings() uint64 { return r.pipe.Openings() }

// HeldUp reports whether a command on the key failed for a roll call, and not for an outage.
func (r *Redis) HeldUp(key string, err error) bool {
	if err == nil || rueidis.IsRedisNil(err) || command.Replied(err) || Unreplicated(err) {
		return false
	}
	return r.pipe.Calling(key) || errors.Is(err, roll.ErrForgotten) || errors.Is(err, roll.ErrCalling) && r.pipe.Trusted(key)
}

// AwaitRollCalls returns once no primary that answers holds commands back, or they have had their time.
func (r *Redis) AwaitRollCalls(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, rollCallTakes)
	defer cancel()
	for _, server := range r.Link().View().Servers {
		if key := r.keys.Prefix() + server.Tag; r.pipe.Calling(key) {
			_ = r.pipe.AwaitTrust(ctx, key)
		}
	}
}

// View returns the mirror of the log, and reads the log first if that is in doubt or fresh is set.
func (r *Redis) View(ctx context.Context, fresh bool) (*generation.View, error) {
	read := r.Log.Read
	if !fresh {
		if view := r.Log.Current(); view != nil {
			return view, nil
		}
		read = r.Log.Mirror
	}
	return read().Await(ctx)
}

func durable(c command.Command) command.Command {
	c.Durable = true
	return c
}

// Unreplicated reports whether a write has run on the primary, and only the replicas are not known to have it.
func Unreplicated(err error) bool {
	_, short := errors.AsType[*command.ShortOfReplicas](err)
	return short
}

// recordsMemo stands for any records in the log. They are not handed back one by one, since
// entries may carry their positions, which new records would get a second time.
const recordsMemo = "{records}"

// Remember returns the memo of a durable command: the key that it wrote. The log's key
// stands for a Clear, and for a prefix too, since a scan could outlast the roll call.
func Remember(c *command.Command, _ *rueidis.RedisResult) string {
	if c.Script == confirmScript {
		return c.Args[0]
	}
	if generation.OnlyRecords(c) {
		return recordsMemo
	}
	return c.Keys[0]
}

// Mend removes the entries whose changes a primary has lost, leases included. If it
// cannot name them all, it begins a new generation and reports that it has cleared.
// It does not insist on the replicas, since every read waits for it.
func (r *Redis) Mend(ctx context.Context, loss roll.Loss) (cleared bool, err error) {
	if loss.Cause == "" { // no loss is known, and the primary may be another
		if !loss.Serves(r.Log.Key()) {
			return false, nil
		}
		return false, r.Log.Vouch(ctx)
	}
	if loss.Doubt || loss.Proven && !loss.Whole || slices.Contains(loss.Memos, r.Log.Key()) {
		if _, err = r.Log.Clear(r.clearMessage(), true).Await(ctx); Unreplicated(err) {
			err = nil
		}
		return true, err
	}
	ids := slices.DeleteFunc(slices.Clone(loss.Memos), func(memo string) bool { return memo == recordsMemo })
	if len(ids) < len(loss.Memos) {
		if _, err = r.Log.Forget().Await(ctx); err != nil && !Unreplicated(err) {
			return false, err
		}
		r.Log.OutdateAll()
	}
	return false, sendEach(ctx, ids, func(id string) pipeline.Call {
		c := r.removal(id, []string{id})
		c.Urgent = true
		return r.pipe.Start(c)
	}).Err
}
