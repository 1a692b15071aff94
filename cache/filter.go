package cache

import (
	"context"

	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/outpost"
)

// Filter knows which keys have no row. A *bloom.Filter is one. It gets keys as
// [Config.Key] spells them, integers in decimal, and must be filled with the same.
type Filter interface {
	// MayContain is false only for a key that surely has no row.
	MayContain(ctx context.Context, key string) bool
	// Add enters keys. The Loader does not call it again after an error: retrying
	// is the Filter's job, also when ctx has ended.
	Add(ctx context.Context, keys ...string) error
}

// needs returns what the instance's Refs carry.
func (in *instance) needs(cfg InvalidatorConfig) ref.Needs {
	needs := ref.Needs{OwnFilter: cfg.Filter != nil, Regions: len(cfg.Regions) > 0, Again: cfg.InvalidateAgain}
	if opener := outpost.Behind(cfg.Filter); opener != nil && opener.Home().Of == cfg.Filter {
		needs.Filter = opener.Home().Name
		needs.OwnFilter = opener.Home().Link != in.redis.Link()
	}
	return needs
}
