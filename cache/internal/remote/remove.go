package remote

import (
	"cmp"
	"context"
	"slices"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// chunkSize is how many removals are in Redis at a time.
const chunkSize = 250

// Receipt says what became of a command for each of some ids.
type Receipt struct {
	Failed       []string // not confirmed, in their order
	Unreplicated []string // those of them that have run on the primary
	Err          error    // the first
}

// Invalidate removes entries, tells every instance, and ends what was built on them. Some
// of the ids may be of tags.
func (r *Redis) Invalidate(ctx context.Context, ids []string) Receipt {
	keys, tags := r.split(ids)
	removed, suspect := r.remove(ctx, keys)
	var passed Receipt
	if gone := without(keys, without(removed.Failed, removed.Unreplicated)); len(gone) > 0 {
		passed = r.PassOn(ctx, gone, suspect)
	}
	return combine(ids, removed, passed, r.record(ctx, tags))
}

// remove also reports whether an id may have a notice.
func (r *Redis) remove(ctx context.Context, ids []string) (_ Receipt, suspect bool) {
	start := func(id string, keys []string) pipeline.Call { return r.pipe.Start(durable(r.removal(id, keys))) }
	receipt := sendAndRead(ctx, ids, func(id string) pipeline.Call { return start(id, r.withNotice(id)) }, func(id string, call pipeline.Call) error {
		reply, err := call.Wait(ctx).AsInt64()
		suspect = suspect || r.suspect(id, reply)
		if command.Replied(err, "TRYAGAIN") { // a slot that is moving takes only one key at a time
			return start(id, []string{id}).Wait(ctx).Error()
		}
		return err
	})
	return receipt, suspect
}

// Confirm waits until the replicas have invalidations that were Unreplicated. It removes nothing.
func (r *Redis) Confirm(ctx context.Context, ids []string) Receipt {
	keys, tags := r.split(ids)
	var recorded Receipt
	if len(tags) > 0 || len(keys) > 0 && r.watched() {
		err := r.confirm(r.Log.Key(), recordsMemo).Wait(ctx).Error()
		for _, id := range ids {
			recorded.note(id, err)
		}
	}
	return combine(ids, sendEach(ctx, keys, func(id string) pipeline.Call { return r.confirm(id, id) }), recorded)
}

func (r *Redis) split(ids []string) (keys, tags []string) {
	for _, id := range ids {
		if !r.keys.IsID(id) {
			tags = append(tags, id)
		}
	}
	return without(ids, tags), tags
}

func (r *Redis) removal(id string, keys []string) command.Command {
	return invalidateScript.Call(keys, r.keys.Channel(), r.dropMessage(id))
}

func (r *Redis) confirm(route, memo string) pipeline.Call {
	return r.pipe.Start(durable(confirmScript.Call([]string{route}, memo)))
}

// sendEach starts a command for each id, a chunk at a time.
func sendEach(ctx context.Context, ids []string, start func(id string) pipeline.Call) Receipt {
	return sendAndRead(ctx, ids, start, func(_ string, call pipeline.Call) error { return call.Wait(ctx).Error() })
}

func sendAndRead(ctx context.Context, ids []string, start func(id string) pipeline.Call, read func(id string, call pipeline.Call) error) (receipt Receipt) {
	calls := make([]pipeline.Call, min(len(ids), chunkSize))
	for chunk := range slices.Chunk(ids, chunkSize) {
		if ctx.Err() != nil {
			receipt.Failed = append(receipt.Failed, chunk...)
			receipt.Err = cmp.Or(receipt.Err, ctx.Err())
			continue
		}
		for i, id := range chunk {
			calls[i] = start(id)
		}
		for i, id := range chunk {
			receipt.note(id, read(id, calls[i]))
		}
	}
	return receipt
}

func (r *Receipt) note(id string, err error) {
	if err == nil {
		return
	}
	r.Failed = append(r.Failed, id)
	r.Err = cmp.Or(r.Err, err)
	if Unreplicated(err) {
		r.Unreplicated = append(r.Unreplicated, id)
	}
}

// combine returns the receipt for ids that went through several steps. An id has
// run only if no step failed for it in another way.
func combine(ids []string, steps ...Receipt) (all Receipt) {
	ran := map[string]bool{}
	for _, step := range steps {
		all.Err = cmp.Or(all.Err, step.Err)
		for _, id := range step.Unreplicated {
			ran[id] = true
		}
	}
	if all.Err == nil {
		return all
	}
	for _, step := range steps {
		for _, id := range without(step.Failed, step.Unreplicated) {
			ran[id] = false
		}
	}
	for _, id := range ids {
		hasRun, failed := ran[id]
		if failed {
			all.Failed = append(all.Failed, id)
		}
		if hasRun {
			all.Unreplicated = append(all.Unreplicated, id)
		}
	}
	return all
}

// without leaves out some of the ids, which are given in their order.
func without(ids, some []string) (rest []string) {
	if len(some) == 0 {
		return ids
	}
	for _, id := range ids {
		if len(some) > 0 && some[0] == id {
			some = some[1:]
		} else {
			rest = append(rest, id)
		}
	}
	return rest
}
