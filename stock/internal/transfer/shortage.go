package transfer

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// ShortageLasts is how long a proven shortage refuses later orders. A double
	// click can share a refusal for as long again, which makes the promised 100 ms.
	ShortageLasts = 50 * time.Millisecond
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

// Shortages remembers which SKUs were found short.
//
// A finding can be out of date before it is stored: a fetch reads no units, a Cancel on
// this instance gives one back and returns, and only then does the fetch report. The next
// order must not be refused. So a finding carries the count of restocks from before its
// first read, and is void if the SKU has been restocked since.
type Shortages struct {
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
	mark  uint64 // Shortages.restocks before it began
}

func (t *Shortages) get(sku string) *shortage {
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

func (t *Shortages) stripe(sku string) *atomic.Uint64 {
	return &t.lastRestock[maphash.String(shortageSeed, sku)%uint64(len(t.lastRestock))]
}

// Restocked voids what was known of a SKU, since this instance may have given it units.
func (t *Shortages) Restocked(sku string) {
	stripe, count := t.stripe(sku), t.restocks.Add(1)
	for old := stripe.Load(); old < count && !stripe.CompareAndSwap(old, count); {
		old = stripe.Load()
	}
}

func (t *Shortages) stands(sku string, f *finding) bool {
	return f != nil && t.stripe(sku).Load() <= f.mark
}

// recent returns a bound on the SKU's units that a call may rely on.
func (t *Shortages) recent(sku string, callBegan time.Time) (int64, bool) {
	entry := t.get(sku)
	if entry == nil {
		return 0, false
	}
	if f := entry.proof.Load(); t.stands(sku, f) && callBegan.Sub(f.began) < ShortageLasts {
		return f.left, true
	}
	return 0, false
}

// found notes that at some moment since began, all shards had at most left.
func (t *Shortages) found(sku string, left int64, began time.Time, mark uint64) {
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
	old := entry.proof.Load()
	if old != nil && old.left == left && old.mark == mark && began.Sub(old.began) < ShortageLasts/4 {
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
func (t *Shortages) watched() (skus []string) {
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
