package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
)

// table is a mapping with the means to invalidate its caches.
type table struct {
	mapping
	invalidators []*cache.Invalidator
	members      *bloom.Filter // nil if the caches have no filter
}

func openTable(client rueidis.Client, m mapping, logger *slog.Logger) (_ *table, err error) {
	t := &table{mapping: m}
	var filter cache.Filter
	if cfg := m.filter; cfg.Name != "" {
		cfg.RedisTimeout, cfg.Logger = callTimeout, logger
		if t.members, err = bloom.New(client, cfg); err != nil {
			return nil, fmt.Errorf("-filter of %s: %w", m, err)
		}
		filter = t.members
	}
	for _, name := range m.caches {
		invalidator, err := cache.NewInvalidator(client, cache.InvalidatorConfig{Name: name, Filter: filter, RedisTimeout: callTimeout, Logger: logger})
		if err != nil {
			t.close()
			return nil, fmt.Errorf("-cache of %s: %w", m, err)
		}
		t.invalidators = append(t.invalidators, invalidator)
		filter = nil // the caches share it, so one addition serves them all
	}
	return t, nil
}

// close ignores work that Redis has not confirmed: it lies after the saved position.
func (t *table) close() {
	for _, invalidator := range t.invalidators {
		_ = invalidator.Close()
	}
	if t.members != nil {
		_ = t.members.Close()
	}
}

// is ignores case, as some servers do. On the others that can only invalidate too much.
func (m mapping) is(schema, table string) bool {
	return strings.EqualFold(m.table, table) && strings.EqualFold(m.schema, schema)
}

func (t *table) invalidate(ctx context.Context, keys []string) error {
	for chunk := range slices.Chunk(keys, batchKeys) {
		for _, invalidator := range t.invalidators {
			if err := invalidator.Invalidate(ctx, chunk...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *table) clear(ctx context.Context) error {
	for _, invalidator := range t.invalidators {
		if err := invalidator.Clear(ctx); err != nil {
			return err
		}
	}
	return nil
}
