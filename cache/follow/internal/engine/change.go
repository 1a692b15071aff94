package engine

import (
	"context"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/row"
	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// batchBytes is about how much goes to Redis together: some 5,000 short keys.
	batchBytes = 200 << 10
	// maxSends lets a huge transaction get past a few timeouts, since a replay starts it from its first row.
	maxSends = 4
	// What a key and a Change take in memory, beyond their text.
	keyOverhead, changeOverhead = 32, 512
)

// Change is what a stretch of the stream did to the followed tables.
type Change struct {
	// Commit is the transaction that it is part of, and At is when that was committed, if known.
	Commit Commit
	At     time.Time
	// Again is how long the Database wants between the two passes, on top of the Config's.
	Again time.Duration
	// UpTo may be saved once this change and all before it are dealt with.
	UpTo Position

	parcels map[courier.Address]*courier.Parcel
	whole   map[*Table]error // the tables in which any row may have changed, and why
	tables  []*Table         // those with mapped rows
	rows    int64
	bytes   int64
}

// AddRow maps a row. Each side has a value for each of the table's Columns, or is nil.
func (c *Change) AddRow(t *Table, before, after []row.Value) {
	c.rows++
	c.touch(t)
	change := follow.Change{Old: follow.Row(row.New(t.Columns, before)), New: follow.Row(row.New(t.Columns, after))}
	if err := t.mapRow(c, change); err != nil {
		c.AddWhole(err, t)
	}
}

// AddWhole says that any row of the tables may have changed. The cause is logged.
func (c *Change) AddWhole(cause error, tables ...*Table) {
	if c.whole == nil {
		c.whole = map[*Table]error{}
	}
	for _, t := range tables {
		c.whole[t] = cause
		c.touch(t)
	}
}

// Tables returns the tables that have changed.
func (c *Change) Tables() []*Table { return c.tables }

// Full reports whether it is time to hand the change on, even in the middle of a transaction.
func (c *Change) Full() bool { return c.bytes >= batchBytes }

// Merge adds what another change invalidates, and shares no memory with it.
func (c *Change) Merge(other Change) {
	for to, p := range other.parcels {
		c.parcel(to).Merge(*p)
	}
	for t, cause := range other.whole {
		c.AddWhole(cause, t)
	}
	for _, t := range other.tables {
		c.touch(t)
	}
	c.Again = max(c.Again, other.Again)
	c.bytes += other.bytes
}

func (c *Change) touch(t *Table) {
	if !slices.Contains(c.tables, t) {
		c.tables = append(c.tables, t)
	}
}

func (c *Change) empty() bool { return len(c.parcels) == 0 && len(c.whole) == 0 }

func (c *Change) weight() int64 { return c.bytes + changeOverhead }

func (c *Change) parcel(to courier.Address) *courier.Parcel {
	if c.parcels == nil {
		c.parcels = map[courier.Address]*courier.Parcel{}
	}
	if c.parcels[to] == nil {
		c.parcels[to] = &courier.Parcel{Address: to}
	}
	return c.parcels[to]
}

// add skips a repeat of the last key or tag, which most updates make.
func (c *Change) add(to courier.Address, kind ref.Kind, text string) {
	p := c.parcel(to)
	if kind == ref.All {
		p.All = true
		return
	}
	list := &p.Keys
	if kind == ref.Tag {
		list = &p.Tags
	}
	if n := len(*list); n == 0 || (*list)[n-1] != text {
		*list = append(*list, text)
		c.bytes += int64(len(text)) + keyOverhead
	}
}

// giveUpFilters has the filters of the cleared caches say "maybe", since rows may be new that nobody can name.
func (c *Change) giveUpFilters(ctx context.Context, via *courier.Courier) error {
	for t := range c.whole {
		for _, to := range t.caches() {
			if err := via.GiveUpFilters(ctx, to); err != nil {
				return err
			}
		}
	}
	return nil
}

// send returns nil once Redis has it all, but for giveUpFilters.
func (c *Change) send(ctx context.Context, via *courier.Courier) error {
	for t := range c.whole {
		for _, to := range t.caches() {
			c.parcel(to).All = true
		}
	}
	for _, p := range c.parcels {
		err := via.Send(ctx, *p)
		for failures := 1; err != nil && failures < maxSends && service.Sleep(ctx, service.Backoff(failures)); failures++ {
			err = via.Send(ctx, *p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
