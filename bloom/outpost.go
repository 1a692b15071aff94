package bloom

import (
	"context"

	"github.com/shopcache/shopcache/internal/outpost"
)

// door is an alias, so that the field by which a Filter embeds it is unexported.
type door = outpost.Door

// opener is what package cache sees of a Filter, beyond its exported methods.
type opener struct{ filter *Filter }

// Outpost is how a cache adds keys to the filter of this Name in each of its Regions.
func (o opener) Outpost(at outpost.Place) outpost.Filter {
	f := o.filter
	if f.redis == nil && !at.ByName {
		return nil
	}
	cfg := f.cfg
	cfg.RedisTimeout = max(cfg.RedisTimeout, at.Timeout)
	far := newFilter(at.Owner, cfg, f.geometry)
	if !at.ByName {
		far.logger = far.logger.With("client", "region")
	}
	far.connect(at.Client)
	far.redis.Enrol()
	return sender{far}
}

// Home lets a cache's Refs name the filter to processes that do not have it.
func (o opener) Home() outpost.Home {
	f := o.filter
	if f.redis == nil {
		return outpost.Home{Of: f}
	}
	return outpost.Home{Of: f, Name: f.cfg.Name, Link: f.redis.Link()}
}

// sender is a Filter that follows nothing, and so never has a copy.
type sender struct{ far *Filter }

func (s sender) Add(ctx context.Context, keys ...string) error { return s.far.Add(ctx, keys...) }

func (s sender) Pending() bool { return s.far.memory.hasPending() }

func (s sender) Lose() {
	m := &s.far.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropped++
	s.far.retry.Raise()
}
