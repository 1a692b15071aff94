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

// Invalidate removes entries and tells every instance.
func (r *Redis) Invalidate(ctx context.Context, ids []string) Receipt {
	return sendEach(ctx, ids, func(id string) pipeline.Call { return r.pipe.Start(durable(r.invalidateCommand(id))) })
}

// Confirm waits until the replicas have invalidations that were Unreplicated. It removes nothing.
func (r *Redis) Confirm(ctx context.Context, ids []string) Receipt {
	return sendEach(ctx, ids, func(id string) pipeline.Call { return r.confirm(id, id) })
}

func (r *Redis) invalidateCommand(id string) command.Command {
	return invalidateScript.Call([]string{id}, r.keys.Channel(), r.dropMessage(id))
}

func (r *Redis) confirm(route, memo string) pipeline.Call {
	return r.pipe.Start(durable(confirmScript.Call([]string{route}, memo)))
}

// sendEach starts a command for each id, a chunk at a time.
func sendEach(ctx context.Context, ids []string, start func(id string) pipeline.Call) (receipt Receipt) {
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
			receipt.note(id, calls[i].Wait(ctx).Error())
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
