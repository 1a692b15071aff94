// Package removal deletes a whole store.
//
// First it seals each shard, unless that has unfinished business. A sealed shard refuses
// every script, so nothing can write to it again. Then it marks the meta key, which is the
// point of no return, and dismisses the running instances. Only then does it delete keys, the
// meta key last, so that whoever finds keys missing has been told why. Any call finishes
// what another has begun.
package removal

import (
	"context"
	"errors"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

var errRival = fault.Unavailable(errors.New("the store was created or restored meanwhile"))

// removal is one call's work on a store that exists.
type removal struct {
	*shard.Set
	finder *shard.Finder
	force  bool
	meta   string // as last read or written
	begun  bool   // something has been changed, or may have been
}

// Run does the work of stock.Remove, which describes it. The finder is off the roll.
func Run(ctx context.Context, finder *shard.Finder, force bool) error {
	set, meta, err := finder.Stored(ctx)
	if errors.Is(err, shard.ErrNoStore) {
		return fault.HalfDone(dismiss(ctx, finder))
	}
	if err != nil {
		return fault.TookNothing(err)
	}
	r := &removal{Set: set, finder: finder, force: force, meta: meta}
	err = r.run(ctx)
	if r.begun {
		return fault.HalfDone(err)
	}
	return fault.TookNothing(err)
}

func (r *removal) metaWith(status string) string { return r.String() + " " + status }

func (r *removal) run(ctx context.Context) error {
	key, removed := record.MetaKey(r.finder.Config.Name), r.metaWith(record.StatusRemoved)
	if r.meta != removed {
		if err := r.sealAll(ctx); err != nil {
			return err
		}
		// If this finds another value, a rival may have marked it, or have finished.
		if _, err := replace(ctx, r.All[0], key, r.meta, removed); err != nil {
			return err
		}
		set, meta, err := r.finder.Stored(ctx)
		switch {
		case errors.Is(err, shard.ErrNoStore):
			return nil
		case err != nil:
			return err
		case set.ID != r.ID || meta != removed:
			return errRival
		}
	}

	r.begun = true
	if err := dismiss(ctx, r.finder); err != nil {
		return err
	}
	if err := shard.InParallel(r.All, func(sh *shard.Shard) error { return purge(ctx, sh) }); err != nil {
		return err
	}
	_, err := unlink(ctx, r.All[0], key, removed, key)
	return err
}

// unlink deletes keys if the guard, a key in their slot, has the expected value.
func unlink(ctx context.Context, sh *shard.Shard, guard, expected string, keys ...string) (bool, error) {
	args := []string{expected}
	for range keys {
		args = append(args, "UNLINK", "0")
	}
	return guarded(ctx, sh, append([]string{guard}, keys...), args)
}

// replace sets a key if it has the expected value. It deletes it first, since a
// full Redis refuses a script's first write only if that could grow memory.
func replace(ctx context.Context, sh *shard.Shard, key, expected, value string) (bool, error) {
	return guarded(ctx, sh, []string{key, key, key}, []string{expected, "UNLINK", "0", "SET", "1", value})
}

func guarded(ctx context.Context, sh *shard.Shard, keys, args []string) (bool, error) {
	reply, err := sh.Writes.Do(ctx, shard.RestoreWriteScript.Call(keys, args...))
	if err != nil {
		return false, err
	}
	wrote, _ := reply.AsInt64()
	return wrote == 1, nil
}
