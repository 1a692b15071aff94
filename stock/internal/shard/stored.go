package shard

import (
	"context"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Stored returns the store that Redis has now, whatever its status, and what its meta
// key holds. It creates nothing and remembers nothing. Without a store it returns ErrNoStore.
func (f *Finder) Stored(ctx context.Context) (*Set, string, error) {
	reply, err := f.reads.Do(ctx, Plain("GET", record.MetaKey(f.Config.Name)))
	if err != nil {
		return nil, "", err
	}
	meta := Text(reply)
	if meta != "" {
		words := record.Fields{Rest: meta}
		id, _ := words.Identity(), words.Word()
		if err := words.Check("the store"); err != nil {
			return nil, "", err
		}
		return f.newSet(id), meta, nil
	}
	id, found, err := f.findShards(ctx)
	if err != nil {
		return nil, "", err
	}
	if !found {
		return nil, "", ErrNoStore
	}
	return f.newSet(id), "", nil
}

// Lanes returns the ways to the keys that belong to no shard.
func (f *Finder) Lanes() (reads, writes Lane) { return f.reads, f.writes }

// Scan hands visit the keys that match a pattern, on the primary that serves a key.
func (l Lane) Scan(ctx context.Context, key, pattern string, visit func([]string) error) error {
	for cursor := uint64(0); ; {
		reply, err := l.Do(ctx, command.ScanStep(key, cursor, pattern))
		if err != nil {
			return err
		}
		page, err := reply.AsScanEntry()
		if err != nil {
			return fault.Unavailable(err)
		}
		if err := visit(page.Elements); err != nil || page.Cursor == 0 {
			return err
		}
		cursor = page.Cursor
	}
}
