package generation

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/internal/basis"
)

func hashesOf(names ...string) []uint64 { return decodeRecords(encodeRecords(names)) }

func ended(r *records, name string, position int64) bool {
	found := r.search(&basis.Group{Position: position, Names: []string{name}}, false)
	return found.Invalidated || found.Forgotten
}

func TestRecordsKeepTheirHashes(t *testing.T) {
	assert.Equal(t, "jKnxxE7S", encodeRecords([]string{"a"}))
	assert.Equal(t, []uint64{basis.Hash("a"), basis.Hash("")}, hashesOf("a", ""))
}

func FuzzDecodeRecords(f *testing.F) {
	f.Add("jKnxxE7S")
	f.Fuzz(func(t *testing.T, text string) {
		require.LessOrEqual(t, len(decodeRecords(text)), len(text)/recordBytes)
	})
}

func TestRecordsInAnyOrderMissNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		log := make([]string, 30)
		for i := range log {
			log[i] = strconv.Itoa(random.IntN(10))
		}
		r := new(records)
		for range 8 {
			end := random.IntN(len(log) + 1)
			r.take(hashesOf(log[random.IntN(end+1):end]...), int64(end), random.IntN(3) == 0)
			known, _ := r.known()
			for at, name := range log[:known] {
				require.True(t, ended(r, name, int64(at)))
			}
		}
		require.False(t, r.contradicted.Load())
	}
}

// fill takes n records of so many different names.
func fill(r *records, n, different int) {
	hashes := make([]uint64, 1000)
	for range n / len(hashes) {
		known, _ := r.known()
		for i := range hashes {
			hashes[i] = uint64((int(known) + i) % different)
		}
		r.take(hashes, known+int64(len(hashes)), true)
	}
}

func TestRecordsAreBoundedAndRepeatsTakeNoRoom(t *testing.T) {
	r := new(records)
	r.take(hashesOf("first"), 1, true)
	fill(r, 2*remembered+1000, 1000)
	assert.False(t, ended(r, "other", 0))

	fill(r, 2*remembered+1000, 1<<40)
	assert.LessOrEqual(t, len(r.recent)+len(r.older), 2*remembered)
	assert.True(t, ended(r, "first", 0))
	known, _ := r.known()
	assert.False(t, ended(r, "other", known-remembered))
}

// BenchmarkTenMillionTags reports the memory that an instance is left with.
func BenchmarkTenMillionTags(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / 1e6
	}
	for b.Loop() {
		r, before := new(records), heap()
		fill(r, 1_000_000, 1<<40)
		b.ReportMetric(heap()-before, "MB-at-1M")
		fill(r, 9_000_000, 1<<40)
		b.ReportMetric(heap()-before, "MB-at-10M")
		runtime.KeepAlive(r)
	}
}
