package remote

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// The invalidation of a key goes into the log only if the cache is watched: if some entry
// has been built on one of its keys. Instances go by what they have heard, so that
// other caches pay nothing. That leaves a race when the first such entry is built. Its
// load marks the log, and an instance that has yet to hear of that invalidates the key.
//
// So for a while each read that is built on first leaves a notice in the key's own slot,
// which the removal finds at no cost. After that, an instance has either heard, or
// knows that its messages do not arrive and asks the log.
const (
	noticesFor = 10 * time.Second
	noticeTTL  = 15 * time.Second
)

// unnoticed is the reply of a removal or a fill that has looked for a notice, and found none.
const unnoticed = 2

// recordsAtOnce bounds one command on the log, and its message.
const recordsAtOnce = 2048

// Hearing returns the state of the instance's subscription.
func (r *Redis) Hearing() link.State { return link.State(r.hearing.Load()) }

// SetHearing is for the owner of the subscription.
func (r *Redis) SetHearing(state link.State) { r.hearing.Store(int32(state)) }

// BuildOn is called before the ids are read by a load that began at the given time. It returns
// their group, and sees to it that any later invalidation of them is recorded.
//
// The mirror's position would be safe, but may be from before an invalidation that is
// over, which would then count against the load. So the log is read, once for each load.
func (r *Redis) BuildOn(ctx context.Context, ids []string, began time.Time) basis.Group {
	unproven := basis.Group{Cache: r.keys.Prefix(), Names: r.names(ids)}
	if r.Slow(r.Log.Key()) {
		return unproven
	}
	view, err := r.Patiently(ctx, func() (*generation.View, error) {
		view, err := r.Log.ReadAfter(began).Await(ctx)
		began = time.Now()
		if err != nil || view.Watched() != 0 {
			return view, err
		}
		return r.Log.Watch().Await(ctx)
	})
	if err != nil {
		return unproven
	}
	group := view.Keys(unproven)
	if r.TimeIn(-noticesFor) < view.Watched() {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return r.keys.Notice(id) == "" })
		if slices.ContainsFunc(ids, r.Slow) || sendEach(ctx, ids, r.leaveNotice).Err != nil {
			return unproven
		}
	}
	return group
}

func (r *Redis) leaveNotice(id string) pipeline.Call {
	return r.pipe.Start(command.Command{Name: "SET", Keys: []string{r.keys.Notice(id)}, Args: []string{"", "PX", millis(noticeTTL)}})
}

// withNotice returns the keys for a script that removes or replaces an entry.
func (r *Redis) withNotice(id string) []string {
	if notice := r.keys.Notice(id); notice != "" && !r.watched() {
		return []string{id, notice}
	}
	return []string{id}
}

// suspect reports whether the reply to such a script leaves open that the id has a notice.
func (r *Redis) suspect(id string, reply int64) bool {
	return reply != unnoticed || r.keys.Notice(id) == ""
}

// watched reports whether the cache was watched when this instance last heard.
func (r *Redis) watched() bool {
	view := r.Log.Latest()
	return view != nil && view.Watched() != 0
}

// Patiently reads the log, and does so again after a roll call that was in the way.
func (r *Redis) Patiently(ctx context.Context, read func() (*generation.View, error)) (*generation.View, error) {
	view, err := read()
	if ctx.Err() != nil || !r.HeldUp(r.Log.Key(), err) {
		return view, err
	}
	r.AwaitRollCalls(ctx)
	return read()
}

// PassOn ends what was built on ids whose entries have been removed or replaced. It must
// come after that, or a load could note the log's new position and still read the old entry.
// With suspect, the removal could not rule out a notice.
func (r *Redis) PassOn(ctx context.Context, ids []string, suspect bool) Receipt {
	watched, err := r.hasDependants(ctx, suspect)
	switch {
	case err != nil:
		return Receipt{Failed: ids, Err: err}
	case !watched:
		return Receipt{}
	}
	return r.record(ctx, ids)
}

func (r *Redis) hasDependants(ctx context.Context, suspect bool) (bool, error) {
	if r.watched() {
		return true, nil
	}
	view, err := r.View(ctx, suspect || r.Hearing() != link.Live)
	return err == nil && view.Watched() != 0, err
}

// record enters the ids of keys or tags in the log.
func (r *Redis) record(ctx context.Context, ids []string) (receipt Receipt) {
	var down error // after which the rest is not tried
	for chunk := range slices.Chunk(ids, recordsAtOnce) {
		err := cmp.Or(down, ctx.Err())
		if err == nil {
			_, err = r.Log.Record(r.names(chunk)).Await(ctx)
		}
		if Unreplicated(err) {
			r.Log.OutdateAll() // the reply is gone, and the mirror lacks the records
		} else {
			down = err
		}
		for _, id := range chunk {
			receipt.note(id, err)
		}
	}
	return receipt
}

func (r *Redis) names(ids []string) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = r.keys.Name(id)
	}
	return names
}
