package command

import (
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/settings"
)

const redisTimeout = 5 * time.Second

// caches opens what the flags name.
type caches struct {
	client  rueidis.Client
	regions []rueidis.Client
	logger  *slog.Logger
	opened  []io.Closer
}

// table returns a nil filter if the mapping has none.
func (c *caches) table(m mapping) (table follow.Table, filter *bloom.Filter, err error) {
	cfg := cache.InvalidatorConfig{Regions: c.regions, RedisTimeout: redisTimeout, Logger: c.logger}
	if m.filter.Name != "" {
		m.filter.RedisTimeout, m.filter.Logger = redisTimeout, c.logger
		if filter, err = bloom.New(c.client, m.filter); err != nil {
			return table, nil, fmt.Errorf("-filter of %s: %w", m.table, err)
		}
		c.opened, cfg.Filter = append(c.opened, filter), filter
	}
	table = follow.Table{Name: m.table, Key: m.column}
	for _, cfg.Name = range m.caches {
		one, err := c.cache(cfg)
		if err != nil {
			return table, nil, fmt.Errorf("-cache of %s: %w", m.table, err)
		}
		table.Caches = append(table.Caches, one)
	}
	return table, filter, nil
}

func (c *caches) cache(cfg cache.InvalidatorConfig) (follow.Cache, error) {
	if cfg.Filter == nil && cfg.Regions == nil {
		return named(cfg.Name), settings.Name("Name", cfg.Name)
	}
	invalidator, err := cache.NewInvalidator(c.client, cfg)
	if err == nil {
		c.opened = append(c.opened, invalidator)
	}
	return invalidator, err
}

// close ignores work that Redis has not confirmed: it lies after the saved position.
func (c *caches) close() {
	_ = shopcache.Close(c.opened...)
	for _, region := range c.regions {
		region.Close()
	}
}

// named is a cache of which only the name is known. If its Loaders have a filter
// that the flags forgot, those that are listening add the keys themselves.
type named string

func (n named) TagRef(tag string) cache.Ref { return cache.Ref(ref.New(string(n), ref.Tag, tag)) }
