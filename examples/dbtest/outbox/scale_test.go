package outbox_test

import (
	"database/sql"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// million commits a million Refs, so many to an Add, and returns by how much the heap grew until they were delivered.
func (s *shop) million(toAnAdd int) (growth int64) {
	const total = 1_000_000
	l, o := s.loader(s.client, config{}), s.open()
	require.Zero(s, s.cached(l, 1))
	base, refs := liveHeap(), make([]cache.Ref, toAnAdd)
	tx := s.begin(o, 1, 5)
	for left := total; left > 0; left -= toAnAdd {
		for i := range refs {
			refs[i] = l.Ref(left - i)
		}
		require.NoError(s, o.Add(s.Context(), tx, refs...))
	}
	growth = liveHeap() - base
	committed := time.Now()
	require.NoError(s, tx.Commit())
	for seen := int64(0); seen < total; seen = o.Stats().Delivered {
		s.await("progress", func() bool { return o.Stats().Delivered >= min(seen+total/20, total) })
		growth = max(growth, liveHeap()-base)
	}
	s.Logf("delivered in %v, with %d MiB more heap", time.Since(committed), growth>>20)
	assert.Equal(s, 5, s.price(l, 1))
	s.awaitEmpty()
	return growth
}

// It runs alone, since the heap is the whole process's. Of the bound, the tail that is kept
// against lost writes takes 8 MiB. The million keys would take 50 more.
func TestMillionKeysInOneTransactionTakeBoundedMemory(t *testing.T) {
	for _, kind := range dbtest.Servers {
		t.Run(string(kind), func(t *testing.T) {
			assert.Less(t, newShop(t, dbtest.New(t, kind)).million(1000), int64(40<<20))
		})
	}
}

// BenchmarkMillionAdds has a row in the outbox for each key. Run it with -benchtime 1x.
func BenchmarkMillionAdds(b *testing.B) {
	for _, kind := range []sqldb.Kind{sqldb.PostgreSQL, sqldb.MySQL, sqldb.SQLite} {
		b.Run(string(kind), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(newShop(b, dbtest.New(b, kind)).million(1)>>20), "MiB")
			}
		})
	}
}

// BenchmarkLag measures from the call of Commit until a second instance, which
// has a client of its own and the old price in memory, reads the new price.
func BenchmarkLag(b *testing.B) {
	for _, kind := range []sqldb.Kind{sqldb.PostgreSQL, sqldb.MySQL, sqldb.SQLite} {
		for _, way := range []string{"Invalidate", "Transact", "Add"} {
			b.Run(string(kind)+"/"+way, func(b *testing.B) {
				s := newShop(b, dbtest.New(b, kind))
				l, o := s.loader(s.client, config{}), s.open()
				second := s.loader(s.srv.Client(b), config{})
				var lags []time.Duration
				for cents := 1; b.Loop(); cents++ {
					s.cached(second, 1)
					var committed time.Time
					switch way {
					case "Invalidate":
						tx := s.begin(o, 1, cents)
						committed = time.Now()
						require.NoError(b, tx.Commit())
						require.NoError(b, l.Invalidate(b.Context(), 1))
					case "Add":
						tx := s.begin(o, 1, cents, l.Ref(1))
						committed = time.Now()
						require.NoError(b, tx.Commit())
					default:
						require.NoError(b, o.Transact(b.Context(), func(tx *sql.Tx) error {
							defer func() { committed = time.Now() }()
							return s.change(o, 1, cents, l.Ref(1))(tx)
						}))
					}
					for s.price(second, 1) != cents {
						time.Sleep(100 * time.Microsecond)
					}
					lags = append(lags, time.Since(committed))
				}
				slices.Sort(lags)
				b.ReportMetric(lags[len(lags)/2].Seconds()*1000, "p50-ms")
				b.ReportMetric(lags[len(lags)*99/100].Seconds()*1000, "p99-ms")
			})
		}
	}
}
