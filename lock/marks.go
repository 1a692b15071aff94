package lock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

// maxJobs bounds the marks that one Locker remembers.
const maxJobs = 100_000

// mark says that a job has run for the period with this start, and is kept until the
// deadline. Both are Unix milliseconds on Redis's clock. The zero mark says nothing.
type mark struct{ start, deadline int64 }

// command raises the mark under a Redis key to this one, and reads it.
func (m mark) command(key string) command.Command {
	return markScript.Call([]string{key}, strconv.FormatInt(m.start, 10), strconv.FormatInt(m.deadline, 10))
}

// marks is every mark that a Locker has written or read, so that it can hand them back. Those
// that it only read count too, since the instance that ran a daily job may be long gone.
type marks struct {
	limit int

	mu    sync.Mutex
	byKey map[string]mark // by Redis key
}

// checkRoom refuses a job whose mark could not be remembered. Jobs that are under way
// can still carry the number past the limit.
func (ms *marks) checkRoom(key string) error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if _, known := ms.byKey[key]; !known && len(ms.byKey) >= ms.limit {
		return errs.Wrapf(ErrUnavailable, "Once is keeping track of %d keys, which is its limit", ms.limit)
	}
	return nil
}

func (ms *marks) get(key string) mark {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.byKey[key]
}

func (ms *marks) raise(key string, m mark) {
	if m == (mark{}) {
		return
	}
	ms.mu.Lock()
	defer ms.mu.Unlock()
	old := ms.byKey[key]
	ms.byKey[key] = mark{max(old.start, m.start), max(old.deadline, m.deadline)}
}

func (ms *marks) prune(now int64) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	maps.DeleteFunc(ms.byKey, func(_ string, m mark) bool { return m.deadline < now })
}

// handBack writes the marks to a server that may have forgotten them.
func (ms *marks) handBack(ctx context.Context, s *server, loss roll.Loss) (failure error) {
	ms.mu.Lock()
	keys := slices.Collect(maps.Keys(ms.byKey))
	ms.mu.Unlock()
	keys = slices.DeleteFunc(keys, func(key string) bool { return !loss.Serves(key) })
	for chunk := range slices.Chunk(keys, restoresAtOnce) {
		calls := make([]pipeline.Call, len(chunk))
		for i, key := range chunk {
			call := ms.get(key).command(key)
			call.Urgent = true
			calls[i] = s.Start(call)
		}
		for _, call := range calls {
			failure = cmp.Or(failure, call.Wait(ctx).Error())
		}
		if failure != nil {
			break
		}
	}
	return failure
}
