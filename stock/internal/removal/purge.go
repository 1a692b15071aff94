package removal

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

const (
	// leaveWithin is how long running instances get to close. One that takes longer, or
	// has just died, does not hold the removal up.
	leaveWithin = 3 * time.Second
	leavePoll   = 25 * time.Millisecond
)

// dismiss tells the running instances to close, and waits for them.
func dismiss(ctx context.Context, finder *shard.Finder) error {
	layout, err := finder.Pipeline.Refresh(ctx)
	if err != nil {
		return fault.Unavailable(err)
	}
	reads, writes := finder.Lanes()
	prefix := record.StorePrefix(finder.Config.Name)
	var rolls []string
	for _, primary := range layout {
		err := reads.Scan(ctx, finder.Pipeline.KeyOn(primary), roll.Pattern(prefix), func(keys []string) error {
			rolls = append(rolls, keys...)
			return nil
		})
		if err != nil {
			return err
		}
	}

	for began := time.Now(); ; {
		var running int64
		for _, key := range rolls {
			reply, err := writes.Do(ctx, roll.Dissolve(prefix, key))
			if err != nil {
				return err
			}
			count, _ := reply.AsInt64()
			running += count
		}
		if running == 0 || time.Since(began) > leaveWithin {
			return nil
		}
		if !service.Sleep(ctx, leavePoll) {
			return fault.Ended(ctx)
		}
	}
}

// purge deletes the keys with a sealed shard's hash tag, and then its state. It deletes
// nothing once the state is that of a new store.
func purge(ctx context.Context, sh *shard.Shard) error {
	// A loss can take a seal away. A shard that is done has none either, and no keys.
	reply, err := sh.Reads.Do(ctx, shard.Plain("GET", sh.Keys.State))
	if err != nil {
		return err
	}
	state := shard.Text(reply)
	if state != "" && !strings.Contains(state, " "+sh.Set.ID+" ") {
		return nil
	}

	store := record.StorePrefix(sh.Config.Name)
	pattern := store + "*" + strings.TrimPrefix(sh.Keys.Prefix, store) + "*" // what a loss left has a longer prefix
	spared := []string{sh.Keys.State, sh.Keys.Prefix + roll.KeyName}
	// It scans until nothing is left, since miniredis skips keys when others are deleted.
	for again := true; again; {
		again = false
		err := sh.Reads.Scan(ctx, sh.Keys.State, pattern, func(keys []string) error {
			keys = slices.DeleteFunc(keys, func(key string) bool { return slices.Contains(spared, key) })
			if len(keys) == 0 {
				return nil
			}
			deleted, err := unlink(ctx, sh, sh.Keys.State, state, keys...)
			again = again || deleted
			return err
		})
		if err != nil {
			return err
		}
	}
	_, err = unlink(ctx, sh, sh.Keys.State, state, sh.Keys.State)
	return err
}
