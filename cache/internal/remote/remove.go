package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// chunkSize is how many removals are in Redis at a time.
const chunkSize = 250

// Invalidate removes entries and tells every instance. It returns, in their order,
// the ids that Redis has not confirmed, and the first error.
func (r *Redis) Invalidate(ctx context.Context, ids []string) (failed []string, err error) {
	return sendEach(ctx, ids, func(id string) pipeline.Call {
		return r.pipe.Start(invalidateScript.Call([]string{id}, r.keys.Channel(), r.dropMessage(id)))
	})
}

// Sweep removes the entries whose ids have the given start, and tells every instance.
// It scans the primaries that are not in swept, and adds them. That way a
// retry for one dead primary does not keep emptying the others.
func (r *Redis) Sweep(ctx context.Context, start string, swept map[string]bool) error {
	layout, err := r.pipe.Refresh(ctx)
	if err != nil {
		return err
	}
	var failure error
	for _, primary := range layout {
		name := fmt.Sprint(primary) // with its slots: one that gained some is swept again
		if swept[name] {
			continue
		}
		err := r.pipe.Scan(ctx, primary, patternFor(start), func(ids []string) error {
			ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, start) })
			_, err := sendEach(ctx, ids, r.unlink)
			return err
		})
		swept[name] = err == nil
		failure = cmp.Or(failure, err)
	}
	if failure != nil {
		return failure
	}
	after, err := r.pipe.Refresh(ctx)
	if err != nil {
		return err
	}
	if !after.Equal(layout) {
		return errors.New("the cluster changed during the scan")
	}
	return r.announceClear(r.pipe.KeyOn(layout[0])).Wait(ctx).Error()
}

// unlink removes an entry and tells nobody.
func (r *Redis) unlink(id string) pipeline.Call {
	return r.pipe.Start(command.Command{Name: "UNLINK", Keys: []string{id}})
}

// announceClear publishes through the primary that serves the key, which names no entry.
func (r *Redis) announceClear(routingKey string) pipeline.Call {
	return r.pipe.Start(invalidateScript.Call([]string{routingKey}, r.keys.Channel(), Message{VerbClear, r.origin, ""}.String()))
}

// patternFor returns a glob pattern that matches at least the ids with the given
// start. It ends before the first byte that is not plainly itself in a pattern.
func patternFor(start string) string {
	if i := strings.IndexFunc(start, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`*?[]\^`, r) }); i >= 0 {
		start = start[:i]
	}
	return start + "*"
}

// sendEach starts a command for each id, a chunk at a time. It returns, in their
// order, the ids whose command is not known to have worked, and the first error.
func sendEach(ctx context.Context, ids []string, start func(id string) pipeline.Call) (failed []string, err error) {
	calls := make([]pipeline.Call, min(len(ids), chunkSize))
	for chunk := range slices.Chunk(ids, chunkSize) {
		if ctx.Err() != nil {
			failed = append(failed, chunk...)
			err = cmp.Or(err, ctx.Err())
			continue
		}
		for i, id := range chunk {
			calls[i] = start(id)
		}
		for i, id := range chunk {
			if callErr := calls[i].Wait(ctx).Error(); callErr != nil {
				failed = append(failed, id)
				err = cmp.Or(err, callErr)
			}
		}
	}
	return failed, err
}
