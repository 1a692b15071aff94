package hotkey

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestZipfStreamAgainstExactCounts(t *testing.T) {
	const keys, hitsPerSlice, threshold = 1_000_000, 150_000, 200
	synctest.Test(t, func(t *testing.T) {
		d := open(t, nil, Config{Threshold: threshold})
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.01, 1, keys-1)
		exact, wasHot := make([]int64, keys), map[int]bool{}
		var history [][]int
		for n := range 15 {
			ids := make([]int, hitsPerSlice)
			for i := range ids {
				ids[i] = (int(zipf.Uint64()) + n/8*1000) % keys // tastes change halfway
				exact[ids[i]]++
				d.Record(strconv.Itoa(ids[i]))
			}
			if history = append(history, ids); n >= 10 {
				for _, id := range history[n-10] {
					exact[id]--
				}
			}
			pass(500 * time.Millisecond)

			hot := map[int]bool{}
			for key, count := range d.verdict.Load().hot {
				id, _ := strconv.Atoi(key)
				hot[id] = true
				require.LessOrEqual(t, count, exact[id])
				require.True(t, exact[id] >= threshold || wasHot[id] && exact[id] >= threshold*3/4, "%d hits", exact[id])
			}
			for id, count := range exact {
				if count > threshold*1.2 {
					require.True(t, hot[id], "slice %d missed a key of %d hits", n, count)
				}
			}
			wasHot = hot
		}
		assert.Greater(t, len(wasHot), 400)
	})
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestMillionsOfUniqueKeysHideNothingAndTakeNoMoreMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hot []string
		d := open(t, nil, Config{Threshold: 3, OnHot: func(e Entry) { hot = append(hot, e.Key) }})
		next := 0
		crawl := func(slices int) float64 {
			for range slices {
				for range 100_000 {
					if next++; next%200 == 0 {
						d.Record("viral")
					}
					d.Record("id:" + strconv.Itoa(next))
				}
				pass(500 * time.Millisecond)
			}
			return liveHeap()
		}
		full := crawl(12)
		assert.InDelta(t, full, crawl(24), 1<<20)
		assert.Equal(t, []string{"viral"}, hot)
		assert.InDelta(t, 5000, d.Top(1)[0].Count, 100)
	})
}

func TestNewcomerInheritsNoHits(t *testing.T) {
	s := newSketch()
	for id := range 20_000 {
		s.record(strconv.Itoa(id))
	}
	assert.EqualValues(t, 1, s.drain(1)[0].Count)
}

func TestKeyThatTakesAPlaceIsNamedAtItsSecondHit(t *testing.T) {
	s := newSketch()
	for id := range 100_000 {
		s.record(strconv.Itoa(id))
	}
	s.record("twice")
	s.record("twice")
	entries := s.drain(rows * rowSlots)
	assert.Equal(t, Entry{"twice", 2}, entries[0])
	for _, e := range entries[1:] {
		require.NotEmpty(t, e.Key)
		require.EqualValues(t, 1, e.Count)
	}
}

func TestKeyThatStartsLateGetsIntoAFullSketch(t *testing.T) {
	s := newSketch()
	for range 3 {
		for id := range 100_000 {
			key := strconv.Itoa(id)
			s.record(key)
			s.record(key)
			s.record(key)
		}
	}
	for range 1000 {
		s.record("late")
	}
	top := s.drain(1)[0]
	assert.Equal(t, "late", top.Key)
	assert.InDelta(t, 995, top.Count, 5)
}

func TestConcurrentHitsAreEachCountedOnce(t *testing.T) {
	const goroutines, rounds, keys = 8, 2000, 20
	s, counts, done := newSketch(), map[string]int64{}, make(chan struct{})
	var recorders sync.WaitGroup
	for range goroutines {
		recorders.Go(func() {
			for n := range rounds * keys {
				s.record(strconv.Itoa(n % keys))
			}
		})
	}
	go func() { recorders.Wait(); close(done) }()
	for last := false; !last; {
		select {
		case <-done:
			last = true
		default:
		}
		for _, e := range s.drain(keys) {
			counts[e.Key] += e.Count
		}
	}
	require.Len(t, counts, keys)
	for key, count := range counts {
		assert.EqualValues(t, goroutines*rounds, count, key)
	}
}

func TestFullCountDoesNotSpillIntoTheTag(t *testing.T) {
	s := newSketch()
	for range 2 * busyHits {
		s.record("a")
	}
	var want int64
	for row := range s.slots {
		for i := range s.slots[row] {
			if slot := &s.slots[row][i]; slot.Load() != 0 {
				slot.Or(countMask)
				want += countMask
			}
		}
	}
	s.record("a")
	assert.InDelta(t, want, s.drain(1)[0].Count, 1) // a moved stack finds a new stripe
}

func TestDetectorOwnsItsKeys(t *testing.T) {
	for _, length := range []int{4, roomyKey, roomyKey + 1, maxKeyBytes} {
		synctest.Test(t, func(t *testing.T) {
			d, buffer := open(t, nil, Config{}), make([]byte, length)
			var want []Entry
			for i, letter := range []string{"a", "b", "c"} {
				e := Entry{strings.Repeat(letter, length), int64(3-i) * busyHits}
				copy(buffer, e.Key)
				hit(d, unsafe.String(&buffer[0], length), int(e.Count))
				clear(buffer)
				want = append(want, e)
			}
			pass(time.Second)
			assert.Equal(t, want, d.Top(5))
		})
	}
}

func TestRecordAndIsHotDoNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // no slice ends while it measures
		d, entries := open(t, nil, Config{Threshold: 1}), numbered("k", 50_000)
		d.Record("hot")
		pass(time.Second)
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			for _, e := range entries {
				d.Record(e.Key)
				d.Record("hot")
				d.IsHot(e.Key)
			}
		}))
	})
}

func BenchmarkRecordAndIsHot(b *testing.B) {
	for _, keys := range []int{1, 1 << 13, 1 << 20} {
		b.Run(strconv.Itoa(keys)+" keys", func(b *testing.B) {
			d, entries := open(b, nil, Config{}), numbered("product:", keys)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for n := rand.Int(); pb.Next(); n += 7919 {
					key := entries[n&(keys-1)].Key
					d.Record(key)
					d.IsHot(key)
				}
			})
		})
	}
}

// Nearly every hit takes a slot from another key.
func BenchmarkRecordColdKeys(b *testing.B) {
	const keys = 1 << 20
	d, entries := open(b, nil, Config{}), numbered("product:", keys)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		d.Record(entries[i%keys].Key)
	}
}
