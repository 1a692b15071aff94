package cache

import (
	"context"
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
