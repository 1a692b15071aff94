package stock

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// shortageLasts is how long a proven shortage refuses later orders. A double
	// click can share a refusal for as long again, which makes the promised 100 ms.
	shortageLasts = 50 * time.Millisecond
	// soldOutLasts is how long SoldOut believes one reading.
	soldOutLasts = 900 * time.Millisecond
	watchEvery   = 250 * time.Millisecond
	// watchFor is how long a sold-out SKU is watched after anyone last asked about it.
	watchFor     = 30 * time.Second
	maxShortages = 10_000
)

var (
	shortageSeed = maphash.MakeSeed()
	processStart = time.Now()
)

// shortages remembers which SKUs were found short.
type shortages struct {
	bySKU sync.Map // *shortage by SKU
	size  atomic.Int64

	// restocks counts this Store's calls that gave units back. lastRestock holds
	// that count for the latest of them, by a hash of the SKU. A finding is void
	// if it began before one.
	restocks    atomic.Uint64
	lastRestock [1 << 12]atomic.Uint64
}

type shortage struct {
	proof   atomic.Pointer[finding] // a bound on what all shards had
	soldOut atomic.Pointer[finding] // the last reading of none
	asked   atomic.Int64            // since processStart
}

type finding struct {
	left  int64
	began time.Time
	mark  uint64 // shortages.restocks before it began
}

// SoldOut reports, from memory, whether the SKU was lately found to have no units
// available. Use it to turn new buyers away without a Redis call. It turns false
// within a second of units coming back.
//
// Do not use it for a retry: only Deduct and Reserve know whether an order was
// accepted before the SKU sold out.
func (s *Store) SoldOut(sku string) bool {
	entry := s.shortages.get(sku)
	if entry == nil || s.svc.Closing.Err() != nil {
		return false
	}
	entry.touch()
	f := entry.soldOut.Load()
	return s.shortages.stands(sku, f) && time.Since(f.began) < soldOutLasts
}

func (t *shortages) get(sku string) *shortage {
	if t.size.Load() == 0 {
		return nil
	}
	value, _ := t.bySKU.Load(sku)
	entry, _ := value.(*shortage)
	return entry
}

// touch writes seldom, since a crowd asks about one SKU from every core.
func (e *shortage) touch() {
	if now := int64(time.Since(processStart)); now-e.asked.Load() > int64(time.Second) {
		e.asked.Store(now)
	}
}

func (t *shortages) stripe(sku string) *atomic.Uint64 {
	return &t.lastRestock[maphash.String(shortageSeed, sku)%uint64(len(t.lastRestock))]
}

func (t *shortages) restocked(sku string) {
	stripe, count := t.stripe(sku), t.restocks.Add(1)
	for old := stripe.Load(); old < count && !stripe.CompareAndSwap(old, count); {
		old = stripe.Load()
	}
}

func (t *shortages) stands(sku string, f *finding) bool {
	return f != nil && t.stripe(sku).Load() <= f.mark
}

// recent returns a bound on the SKU's units that a call may rely on.
func (t *shortages) recent(sku string, callBegan time.Time) (int64, bool) {
	entry := t.get(sku)
	if entry == nil {
		return 0, false
	}
	if f := entry.proof.Load(); t.stands(sku, f) && callBegan.Sub(f.began) < shortageLasts {
		return f.left, true
	}
	return 0, false
}

// found notes that at some moment since began, all shards had at most left.
func (t *shortages) found(sku string, left int64, began time.Time, mark uint64) {
	entry := t.get(sku)
	if entry == nil {
		// Counted before it is stored, or its removal could make the others look absent.
		if t.size.Add(1) > maxShortages {
			t.size.Add(-1)
			return
		}
		entry = &shortage{}
		if other, raced := t.bySKU.LoadOrStore(sku, entry); raced {
			entry, _ = other.(*shortage)
			t.size.Add(-1)
		}
	}
	if old := entry.proof.Load(); old != nil && old.left == left && old.mark == mark && began.Sub(old.began) < shortageLasts/4 {
		return
	}
	f := &finding{left, began, mark}
	entry.touch()
	entry.proof.Store(f)
	if left > 0 {
		f = nil
	}
	entry.soldOut.Store(f)
}

// watched drops the entries that are of no more use, and lists the sold-out SKUs.
func (t *shortages) watched() (skus []string) {
	for key := range t.bySKU.Range {
		sku, _ := key.(string)
		entry := t.get(sku)
		switch {
		case entry == nil:
		case entry.soldOut.Load() != nil && time.Since(processStart)-time.Duration(entry.asked.Load()) < watchFor:
			skus = append(skus, sku)
		default:
			t.bySKU.Delete(sku)
			t.size.Add(-1)
		}
	}
	return skus
}

// watchShortages keeps SoldOut true while there are still no units.
func (s *Store) watchShortages() {
	trouble := service.Trouble{Logger: s.logger, Begins: "sold-out SKUs cannot be watched", Ends: "sold-out SKUs are being watched again"}
	for service.Sleep(s.svc.Closing, watchEvery) {
		for skus := range slices.Chunk(s.shortages.watched(), snapshotSKUs) {
			none := &finding{began: time.Now(), mark: s.shortages.restocks.Load()}
			levels := map[string]Level{}
			err := s.site.Load().readLevels(s.svc.Closing, skus, levels)
			trouble.Note(s.svc.Closing, err)
			if err != nil {
				break // the readings lapse by themselves
			}
			for _, sku := range skus {
				if level, exists := levels[sku]; exists && level.Available == 0 {
					s.shortages.get(sku).soldOut.Store(none)
				} else {
					s.shortages.get(sku).soldOut.Store(nil)
				}
			}
		}
	}
}
