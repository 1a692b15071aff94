package stock

import (
	"context"
	"errors"
	"iter"
	"slices"
)

// Level counts a SKU's units. It is exact at rest. During a sale the shards are
// read a moment apart, and a hold counts until it is swept.
func (s *Store) Level(ctx context.Context, sku string) (Level, error) {
	levels, err := s.Levels(ctx, []string{sku})
	level, exists := levels[sku]
	if err == nil && !exists {
		err = unknownSKU(escape(sku))
	}
	return level, err
}

// Levels is Level for up to 100,000 SKUs. It leaves unknown ones out, so it fits
// a cache's LoadMany.
func (s *Store) Levels(ctx context.Context, skus []string) (map[string]Level, error) {
	if !s.svc.Enter() {
		return nil, ErrClosed
	}
	defer s.svc.Leave()
	if err := checkSKUs(skus); err != nil {
		return nil, err
	}
	levels := make(map[string]Level, len(skus))
	at, err := s.attach(ctx, false)
	if errors.Is(err, errNoStore) {
		return levels, nil
	}
	if err != nil {
		return nil, err
	}
	for chunk := range slices.Chunk(skus, snapshotSKUs) {
		if err := at.readLevels(ctx, chunk, levels); err != nil {
			return nil, err
		}
	}
	return levels, nil
}

func (at *site) readLevels(ctx context.Context, skus []string, into map[string]Level) error {
	names := escapeAll(skus)
	snaps, err := at.snapshots(ctx, names...)
	if err != nil {
		return err
	}
	for i, name := range names {
		if snaps[shardOf(name, at.shards)].shares[i].exists() {
			level := sumLevels(snaps, i)
			level.Available = max(level.Available, 0)
			into[unescape(name)] = level
		}
	}
	return nil
}

func sumLevels(snaps []snapshot, index int) (sum Level) {
	for _, snap := range snaps {
		sum = sum.plus(snap.shares[index].level())
	}
	return sum
}

// The roles of a share in a shard's catalog.
const (
	roleOrigin = "o"
	roleCopy   = "c"
)

// SKUs lists the store's SKUs in no set order, reading them a page at a time. It
// ends after the first error.
func (s *Store) SKUs(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if s.svc.Closing.Err() != nil {
			yield("", ErrClosed)
			return
		}
		at, err := s.attach(ctx, false)
		if err == nil {
			_, err = at.snapshots(ctx) // a lost shard must not pass for an empty one
		}
		for i := 0; err == nil && i < at.shards; i++ {
			err = at.all[i].list(ctx, roleOrigin, func(page []string) error {
				for _, name := range page {
					if s.svc.Closing.Err() != nil {
						return ErrClosed
					}
					if !yield(unescape(name), nil) {
						return errStopped
					}
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errNoStore) && !errors.Is(err, errStopped) {
			yield("", err)
		}
	}
}

var errStopped = errors.New("the caller left the loop")

// list hands visit the names of the SKUs that have one role on this shard.
func (sh *shard) list(ctx context.Context, role string, visit func(page []string) error) error {
	for after := role; ; {
		reply, err := sh.reads.do(ctx, plain("ZRANGEBYLEX", sh.keys.catalog, "("+after, "("+role+"\x7f", "LIMIT", "0", digits(snapshotSKUs)))
		page := texts(reply)
		if err != nil || len(page) == 0 {
			return tookNothing(err)
		}
		after = page[len(page)-1]
		for i := range page {
			page[i] = page[i][len(role):]
		}
		if err := visit(page); err != nil {
			return err
		}
	}
}
