package followtest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// Mapped is the Rig's Config with a Map of the columns. The table must carry their old values.
func (r *Rig) Mapped(mapper func(follow.Change) []cache.Ref, columns ...string) follow.Config {
	cfg := r.Config()
	cfg.Tables[0].Key, cfg.Tables[0].Map, cfg.Tables[0].Columns = "", mapper, columns
	return cfg
}

// Watch starts a follower that hands out its changes.
func (r *Rig) Watch(columns ...string) (next func() follow.Change) {
	changes := make(chan follow.Change, 100)
	r.Start(r.Mapped(func(c follow.Change) []cache.Ref { changes <- c; return nil }, columns...))
	return func() follow.Change {
		r.Helper()
		r.Await("a change is mapped", func() bool { return len(changes) > 0 })
		return <-changes
	}
}

// TestMapping checks what becomes of a changed row. whole makes the stream carry all old values of $t.
func (s *Subject) TestMapping(t *testing.T, whole ...string) {
	t.Run("a row reads the same on each database", func(t *testing.T) {
		r := s.Rig(t, "CREATE TABLE $t (id BIGINT PRIMARY KEY, v TEXT, code CHAR(8), price DECIMAL(8,2), sold BOOLEAN, day DATE, seen TIMESTAMP(3) NULL)")
		r.Exec(whole...)
		next := r.Watch("id", "v", "code", "price", "sold", "day", "seen")
		r.Exec("INSERT INTO $t VALUES (-7, 'crème', 'ab', 4.50, TRUE, '2030-02-03', '2030-02-03 04:05:06.789')",
			"UPDATE $t SET v = NULL, sold = FALSE, seen = NULL", "DELETE FROM $t")

		inserted := next()
		row := inserted.New
		assert.False(t, inserted.Old.Exists())
		assert.Equal(t, []follow.Row{row}, inserted.Rows())
		assert.Equal(t, []any{int64(-7), "crème", "ab", "4.50", 4.5, true},
			[]any{row.Int("id"), row.Text("v"), row.Text("code"), row.Text("price"), row.Float("price"), row.Bool("sold")})
		assert.Equal(t, time.Date(2030, 2, 3, 0, 0, 0, 0, time.UTC), row.Time("day"))
		assert.Equal(t, time.Date(2030, 2, 3, 4, 5, 6, 789e6, time.UTC), row.Time("seen"))
		assert.PanicsWithError(t, "the column v does not hold an int64", func() { row.Int("v") })
		assert.Panics(t, func() { row.Uint("id") })

		updated := next()
		assert.Equal(t, row, updated.Old)
		assert.True(t, updated.New.IsNull("v"))
		assert.False(t, updated.New.Bool("sold"))
		assert.Zero(t, updated.New.Time("seen"))
		assert.Equal(t, follow.Change{Old: updated.New}, next())
	})

	t.Run("a row that moves invalidates its old tag and its new one", func(t *testing.T) {
		r := s.Rig(t)
		r.Exec(whole...)
		pages := r.NewLoader(r.Client, cache.Config[string, string]{
			Name: r.Table + "-pages", Tags: func(key, _ string) []string { return []string{key + "0"} },
		})
		cfg := r.Mapped(func(c follow.Change) (refs []cache.Ref) {
			for _, row := range c.Rows() {
				refs = append(refs, pages.TagRef(row.Text("kind")))
			}
			return refs
		}, "kind")
		cfg.Tables[0].Caches = []follow.Cache{pages}
		f := r.Start(cfg)
		r.Get(pages, "1", "2", "3")
		r.Exec("UPDATE $t SET kind = 20 WHERE id = 1")
		r.Await("the row is dealt with", func() bool { return f.Stats().Rows == 1 })
		for key, loads := range map[string]int64{"1": 1, "2": 1, "3": 0} {
			before := r.Loads.Load()
			r.Get(pages, key)
			assert.Equal(t, loads, min(r.Loads.Load()-before, 1), key)
		}
	})

	t.Run("the Ref of a whole cache clears it", func(t *testing.T) {
		r := s.Rig(t)
		whole := cache.Ref(ref.New(r.Table, ref.All, "")) // as Inspection.Dependencies can return
		r.Start(r.Mapped(func(follow.Change) []cache.Ref { return []cache.Ref{whole} }, "id"))
		r.Read("1")
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.AwaitValue("1", "new")
	})

	for cause, mapper := range map[string]func(*Rig, follow.Change) []cache.Ref{
		"panic in Map: no such shelf": func(*Rig, follow.Change) []cache.Ref { panic("no such shelf") },
		"not among the table's Columns": func(r *Rig, c follow.Change) []cache.Ref {
			return []cache.Ref{r.Loader.Ref(c.New.Text("v"))}
		},
		"bad Ref": func(*Rig, follow.Change) []cache.Ref { return []cache.Ref{{}} },
	} {
		t.Run("a clear after "+cause, func(t *testing.T) {
			r := s.Rig(t)
			r.Start(r.Mapped(func(c follow.Change) []cache.Ref { return mapper(r, c) }, "id"))
			r.Read("1")
			r.Exec("UPDATE $t SET v = 'private' WHERE id = 1")
			r.AwaitValue("1", "private")
			r.AwaitLog(cause)
			assert.NotContains(t, r.Logged.String(), "private")
		})
	}

	t.Run("a cache that was not listed is cleared when Map names it, and by every later follower", func(t *testing.T) {
		r := s.Rig(t)
		cfg := r.Mapped(func(c follow.Change) []cache.Ref { return []cache.Ref{r.Loader.Ref(c.New.Text("id"))} }, "id")
		cfg.Tables[0].Caches = []follow.Cache{r.NewLoader(r.Client, cache.Config[string, string]{Name: r.Table + "-other"})}
		r.Read("2")
		r.Exec("UPDATE $t SET v = 'missed' WHERE id = 2")
		first := r.Start(cfg)
		r.Exec("UPDATE $t SET v = 'new' WHERE id = 1")
		r.AwaitLog("not among the table's Caches")
		r.AwaitValue("2", "missed")
		_, before := r.Position()
		r.Exec("CREATE TABLE $t_later (n INT)")
		r.Await("the position has passed that row", func() bool {
			_, now := r.Position()
			return now != before
		})
		require.NoError(t, first.Close())

		r.Read("3")
		r.Exec("TRUNCATE $t")
		r.Launch(r.Client, cfg)
		r.AwaitValue("3", Absent)
	})

	t.Run("filters and regions hear, through an Invalidator", s.testFiltersAndRegions)
	t.Run("a bad Config is refused", s.testBadConfig)
}

func (s *Subject) testFiltersAndRegions(t *testing.T) {
	r, far := s.Rig(t), redistest.Start(t, redistest.Single).Client(t)
	filters := make([]*bloom.Filter, 2)
	for i, client := range []rueidis.Client{r.Client, far} {
		filter, err := bloom.New(client, bloom.Config{Name: r.Table, Capacity: 1000, RedisTimeout: Patience})
		require.NoError(t, err)
		t.Cleanup(func() { _ = filter.Close() })
		filters[i] = filter
	}
	invalidator, err := cache.NewInvalidator(r.Client, cache.InvalidatorConfig{
		Name: r.Table, Filter: filters[0], Regions: []rueidis.Client{far}, RedisTimeout: Patience,
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = invalidator.Close() })
	cfg := r.Mapped(func(c follow.Change) []cache.Ref { return []cache.Ref{invalidator.Ref(c.New.Text("id"))} }, "id")
	cfg.Tables[0].Caches = []follow.Cache{invalidator}
	r.Start(cfg)
	// The first clear gives up the far filter a moment after the near one, and would undo a Rebuild.
	r.Await("the region is owed nothing", func() bool {
		return !slices.ContainsFunc(r.Redis.Keys(t, "cache:"+r.Table+":"), func(key string) bool { return strings.HasSuffix(key, ":debts") })
	})

	allow := func(key string) func() bool {
		return func() bool { return filters[0].MayContain(t.Context(), key) && filters[1].MayContain(t.Context(), key) }
	}
	for _, filter := range filters {
		require.NoError(t, filter.Rebuild(t.Context(), func(func(string, error) bool) {}))
	}
	r.Exec("INSERT INTO $t VALUES (7, 'new', 0)")
	r.Await("both filters have the new row", allow("7"))
	for _, filter := range filters {
		assert.False(t, filter.MayContain(t.Context(), "8"))
	}

	r.Exec("TRUNCATE $t")
	r.Await("both filters are given up", allow("8"))
}

func (s *Subject) testBadConfig(t *testing.T) {
	r := s.Rig(t)
	for message, spoil := range map[string]func(*follow.Config){
		"Name":                   func(c *follow.Config) { c.Name = "" },
		"there are 0 Tables":     func(c *follow.Config) { c.Tables = nil },
		"InvalidateAgain is 1h":  func(c *follow.Config) { c.InvalidateAgain = time.Hour },
		"it has 0 Caches":        func(c *follow.Config) { c.Tables[0].Caches = nil },
		"of Caches is nil":       func(c *follow.Config) { c.Tables[0].Caches[0] = (*cache.Invalidator)(nil) },
		"either Key or Map":      func(c *follow.Config) { c.Tables[0].Key = "" },
		"Columns must name what": func(c *follow.Config) { *c = r.Mapped(func(follow.Change) []cache.Ref { return nil }) },
	} {
		cfg := r.Config()
		spoil(&cfg)
		_, err := s.Open(t.Context(), r.Client, s.Address, cfg)
		assert.ErrorContains(t, err, message)
		assert.True(t, errors.Is(err, follow.ErrInvalid) && errors.Is(err, shopcache.ErrInvalid), message)
	}
	_, err := s.Open(t.Context(), r.Client, strings.Replace(s.Address, "secret", "secret-wrong", 1), r.Config())
	require.ErrorIs(t, err, follow.ErrUnavailable)
	assert.NotContains(t, err.Error(), "secret")
}
