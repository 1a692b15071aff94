package fetch

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/peers"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

// SetTTL gives the id's entry a new life, and reports whether there was one.
func (f *Fetcher) SetTTL(ctx context.Context, id string, ttl time.Duration) (bool, error) {
	defer f.Forget(id)
	redis := f.cfg.Redis
	view, err := redis.View(ctx, true)
	if err != nil {
		return false, errs.Wrap(cacheerr.ErrUnavailable, err)
	}
	e, err := remote.AwaitEntry(ctx, redis.Read(id))
	if err != nil {
		return false, err
	}
	if e.Kind != "" && view.Sift(e).Kind == "" {
		return false, nil // it has been cleared
	}
	if f.Stands(ctx, f.cfg.Coder.Open(id, e)).Cause != peers.None {
		return false, nil
	}
	cached, err := redis.SetTTL(id, ttl, f.cfg.Coder.StaleFor(true)).Wait(ctx).AsBool()
	if remote.Unreplicated(err) || errors.Is(err, roll.ErrForgotten) {
		return false, f.cfg.Bus.Invalidate(ctx, []string{id})
	}
	return cached, errs.Wrap(cacheerr.ErrUnavailable, err)
}
