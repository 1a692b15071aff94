package engine

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/internal/row"
	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

const (
	// maxKeyBytes is the longest key that a Loader takes.
	maxKeyBytes = 1024
	// maxCaches bounds the caches of one table.
	maxCaches = 1000
)

// Table is a checked follow.Table.
type Table struct {
	Schema, Name string
	// Columns are those that the stream must carry: the user's Columns, or the Key alone.
	Columns []string

	mapper func(follow.Change) []cache.Ref // nil with a Key
	listed []courier.Address

	mu       sync.Mutex
	unlisted []courier.Address // caches that Map has named, and the user has not
}

func newTable(cfg follow.Table) (*Table, error) {
	t := &Table{Name: cfg.Name, Columns: slices.Clone(cfg.Columns), mapper: cfg.Map}
	if schema, name, qualified := strings.Cut(cfg.Name, "."); qualified {
		t.Schema, t.Name = schema, name
	}
	switch {
	case t.Name == "":
		return nil, errors.New("it has no Name")
	case len(cfg.Caches) == 0 || len(cfg.Caches) > maxCaches:
		return nil, fmt.Errorf("it has %d Caches, and needs 1 to %d", len(cfg.Caches), maxCaches)
	case (cfg.Key == "") == (cfg.Map == nil):
		return nil, errors.New("it needs either Key or Map")
	case cfg.Map == nil && len(cfg.Columns) > 0:
		return nil, errors.New("it has a Key, and Columns are only for Map")
	case cfg.Map != nil && len(cfg.Columns) == 0:
		return nil, errors.New("its Columns must name what Map reads")
	case cfg.Map == nil:
		t.Columns = []string{cfg.Key}
	}
	for i, c := range cfg.Caches {
		if value := reflect.ValueOf(c); c == nil || value.Kind() == reflect.Pointer && value.IsNil() {
			return nil, fmt.Errorf("index %d of Caches is nil", i)
		}
		to, _, _, err := unpack(c.TagRef(""))
		if err = errors.Join(err, settings.Name("a cache's name", to.Cache)); err != nil {
			return nil, err
		}
		t.listed = append(t.listed, to)
	}
	return t, nil
}

func unpack(r cache.Ref) (to courier.Address, kind ref.Kind, text string, err error) {
	to.Cache, kind, text, err = ref.Ref(r).Parts()
	to.Needs = ref.Ref(r).Needs()
	return to, kind, text, err
}

func (t *Table) String() string { return t.Schema + "." + t.Name }

// HasKey reports whether the only column is taken as the caches' key.
func (t *Table) HasKey() bool { return t.mapper == nil }

// caches returns all that a clear must reach.
func (t *Table) caches() []courier.Address {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat(t.listed, t.unlisted)
}

// mapRow adds to c what a changed row makes wrong. After an error, that may be incomplete.
func (t *Table) mapRow(c *Change, change follow.Change) (err error) {
	defer service.Recover(&err, "Map")
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case row.Unreadable:
			err = cause
		default:
			panic(cause)
		}
	}()
	if t.HasKey() {
		t.mapKey(c, change)
		return nil
	}
	for _, r := range t.mapper(change) {
		to, kind, text, err := unpack(r)
		if err != nil {
			return fmt.Errorf("its Map returned a bad Ref: %w", err)
		}
		if t.adopt(to) { // it has missed the clears until now
			c.AddWhole(fmt.Errorf("its Map named the cache %s, which is not among the table's Caches; add it", to.Cache), t)
		}
		c.add(to, kind, text)
	}
	return nil
}

func (t *Table) mapKey(c *Change, change follow.Change) {
	column := t.Columns[0]
	for _, r := range change.Rows() {
		if key := r.Text(column); !r.IsNull(column) && len(key) <= maxKeyBytes {
			for _, to := range t.listed {
				c.add(to, ref.Key, key)
			}
		}
	}
}

// adopt includes a cache in later clears, and reports whether it is new to them.
func (t *Table) adopt(to courier.Address) bool {
	if slices.Contains(t.listed, to) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.unlisted) >= maxCaches || slices.Contains(t.unlisted, to) {
		return false
	}
	t.unlisted = append(t.unlisted, to)
	return true
}
