package demo

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func embeddedRedis(t *testing.T) *backend.Redis {
	t.Helper()
	redis, err := backend.OpenRedis(t.Context(), "")
	require.NoError(t, err)
	t.Cleanup(redis.Close)
	return redis
}

// stageOn starts an instance on each of the servers, all on one database.
func stageOn(t *testing.T, servers ...*backend.Redis) *stage {
	t.Helper()
	db, err := backend.OpenDatabase(t.Context(), backend.Address{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Seed(t.Context()))

	s := newStage(Config{
		Redis: servers[0], Database: db, Logger: slog.New(slog.DiscardHandler), Progress: io.Discard,
	})
	t.Cleanup(func() { assert.NoError(t, s.close()) })
	for _, server := range servers {
		require.NoError(t, s.addInstance(t.Context(), server))
	}
	return s
}

// Instances on different Redis servers share no lease and hear no invalidation.
func TestAMiswiredShopBreaksPromises(t *testing.T) {
	s := stageOn(t, embeddedRedis(t), embeddedRedis(t))
	var sections []report.Section
	for _, play := range []scenario{stampede, changePrices} {
		section, err := play(t.Context(), s)
		require.NoError(t, err)
		sections = append(sections, section)
	}
	var text strings.Builder
	require.ErrorIs(t, report.Print(&text, sections), report.ErrBroken)
	assert.Contains(t, text.String(), "BROKEN  one load serves both instances (2 for 200 requests)")
	assert.Contains(t, text.String(), "BROKEN  a Strict read sees every change")
	assert.Contains(t, text.String(), "BROKEN  the other instance follows")
	assert.Contains(t, text.String(), "kept    an instance sees its own changes")
	assert.NotContains(t, text.String(), "Every promise was kept")
}

func TestAuditJudgesARead(t *testing.T) {
	changed := time.Now()
	soon, late := changed.Add(time.Millisecond), changed.Add(bakery.LocalTTL+time.Millisecond)
	// Instance 0 made revision 2.
	for name, test := range map[string]struct {
		read      read
		revision  int64
		unsettled bool
		old       int
		broken    string
	}{
		"new price":                   {read: read{began: soon}, revision: 2},
		"overlaps the change":         {read: read{strict: true, began: changed}, revision: 1},
		"own change missed":           {read: read{began: soon}, revision: 1, old: 1, broken: "own changes"},
		"own unsettled change missed": {read: read{began: soon}, revision: 1, unsettled: true, old: 1, broken: "own changes"},
		"strict elsewhere":            {read: read{instance: 1, strict: true, began: soon}, revision: 1, old: 1, broken: "Strict"},
		"strict, unsettled":           {read: read{instance: 1, strict: true, began: soon}, revision: 1, unsettled: true},
		"short lag elsewhere":         {read: read{instance: 1, began: soon}, revision: 1, old: 1},
		"long lag elsewhere":          {read: read{instance: 1, began: late}, revision: 1, old: 1, broken: "follows"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newVisitor(nil).audit
			a.record(7, change{revision: 2, finished: changed, settled: !test.unsettled})
			a.check(test.read, bakery.Product{ID: 7, Revision: test.revision})
			assert.Equal(t, test.old, a.old())
			for _, promise := range a.promises() {
				wantBroken := test.broken != "" && strings.Contains(promise.Claim, test.broken)
				assert.Equal(t, wantBroken, !promise.Kept, promise.Claim)
			}
		})
	}
}
