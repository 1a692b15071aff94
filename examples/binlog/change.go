package main

import (
	"context"
	"slices"
)

// batchKeys is about how many keys go to Redis together.
const batchKeys = 5000

// change is what a stretch of the log did to the followed tables.
type change struct {
	keys map[*table][]string
	// whole holds the tables in which any row may have changed, and why.
	whole map[*table]string
	// upTo may be saved once this change and all before it are dealt with.
	upTo position
}

func (c *change) addKeys(t *table, keys []string) {
	if c.keys == nil {
		c.keys = map[*table][]string{}
	}
	c.keys[t] = append(c.keys[t], keys...)
}

func (c *change) addWhole(cause string, tables ...*table) {
	if c.whole == nil {
		c.whole = map[*table]string{}
	}
	for _, t := range tables {
		c.whole[t] = cause
	}
}

// merge adds the change that follows c, and shares no memory with it.
func (c *change) merge(next change) {
	for t, keys := range next.keys {
		c.addKeys(t, keys)
	}
	for t, cause := range next.whole {
		c.addWhole(cause, t)
	}
	c.upTo = next.upTo
}

func (c *change) size() (n int) {
	for _, keys := range c.keys {
		n += len(keys)
	}
	return n
}

// invalidate returns nil once Redis has it all.
func (c *change) invalidate(ctx context.Context) error {
	for t, keys := range c.keys {
		slices.Sort(keys)
		c.keys[t] = slices.Compact(keys)
		if err := t.invalidate(ctx, c.keys[t]); err != nil {
			return err
		}
	}
	for t := range c.whole {
		if err := t.clear(ctx); err != nil {
			return err
		}
	}
	return nil
}
