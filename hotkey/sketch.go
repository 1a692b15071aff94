package hotkey

import (
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/counter"
)

const (
	buckets     = 2048
	stripeBits  = 6
	rows        = buckets + 1<<stripeBits
	rowSlots    = 8 // one cache line
	busyHits    = 64
	maxKeyBytes = 1024
	roomyKey    = 48 // bytes that each slot has for its key from the start
	countMask   = math.MaxUint32
)

// sketch counts the heaviest keys of a stream in fixed memory, in the manner of
// Misra and Gries. A key that finds its bucket full takes one hit off the lightest
// there, or its place if that was the last. So a count can be too low, and is too
// high only if two keys meet in a slot and agree in 31 more bits of a randomly seeded hash.
//
// The rows after the buckets are stripes, one of which each goroutine uses. The first
// keys to reach busyHits, which are the heaviest, go on counting there, so that
// cores which all read one key do not fight over its cache line.
type sketch struct {
	// A slot is a tag from the key's hash and its count, or 0.
	slots [rows][rowSlots]atomic.Uint64
	names [rows]struct {
		sync.Mutex // held to change which key a slot is for
		// keys are copies, since a caller may reuse a key's bytes. A slot keeps its buffer
		// from key to key, and so allocates only for one that is longer than all before.
		keys [rowSlots][]byte
	}
	seed maphash.Seed
}

func newSketch() *sketch {
	s := &sketch{seed: maphash.MakeSeed()}
	room := make([][rowSlots][roomyKey]byte, rows)
	for row := range rows {
		for slot := range rowSlots {
			s.names[row].keys[slot] = room[row][slot][:0]
		}
	}
	return s
}

// ownStripe returns the row of slots that this goroutine mostly has to itself.
func ownStripe() uint64 { return buckets + counter.Stripe(stripeBits) }

func (s *sketch) record(key string) {
	hash := maphash.String(s.seed, key)
	bucket, home, tag := hash%buckets, hash/buckets%rowSlots, hash&^countMask|1<<63

	stripe := ownStripe()
	own := &s.slots[stripe][home]
	striped := own.Load()
	if striped^tag < countMask && own.CompareAndSwap(striped, striped+1) {
		return
	}

	// The search starts at the slot that the key takes if it can, and mostly ends there.
	slots := &s.slots[bucket]
	for step := uint64(0); step < rowSlots; {
		slot := &slots[(home+step)%rowSlots]
		held := slot.Load()
		switch count := held ^ tag; {
		case count > countMask: // another key's, or free
			if step++; step == rowSlots && !s.admit(bucket, home, tag, key) {
				step = 0
			}
		case striped == 0 && count >= busyHits && s.replace(stripe, home, 0, tag, key):
			return
		case count == countMask || slot.CompareAndSwap(held, held+1):
			return
		}
	}
}

// admit counts a key that had no slot. It returns false if another goroutine got in its way.
func (s *sketch) admit(bucket, home, tag uint64, key string) bool {
	slots := &s.slots[bucket]
	lightest, light := home, slots[home].Load()
	for step := uint64(1); step < rowSlots; step++ {
		i := (home + step) % rowSlots
		if held := slots[i].Load(); held&countMask < light&countMask {
			lightest, light = i, held
		}
	}
	switch {
	case light&^countMask == tag:
		return false
	case light&countMask > 1:
		return slots[lightest].CompareAndSwap(light, light-1)
	}
	return s.replace(bucket, lightest, light, tag, key)
}

func (s *sketch) replace(row, slot, old, tag uint64, key string) bool {
	names := &s.names[row]
	names.Lock()
	replaced := s.slots[row][slot].CompareAndSwap(old, tag|1)
	if replaced {
		names.keys[slot] = append(names.keys[slot][:0], key...)
	}
	names.Unlock()
	return replaced
}

// drain empties the sketch, and returns its heaviest keys.
func (s *sketch) drain(most int) []Entry {
	best, striped := podium{size: most}, map[string]int64{}
	entries := make([]Entry, 0, rowSlots)
	for stripe := buckets; stripe < rows; stripe++ {
		for _, e := range s.drainRow(stripe, entries) {
			striped[e.Key] += e.Count
		}
	}
	for bucket := range buckets {
		for _, e := range s.drainRow(bucket, entries) {
			best.offer(Entry{e.Key, e.Count + striped[e.Key]})
			delete(striped, e.Key)
		}
	}
	for key, count := range striped {
		best.offer(Entry{key, count})
	}
	return best.list()
}

// drainRow empties a row, and appends its keys to entries.
func (s *sketch) drainRow(row int, entries []Entry) []Entry {
	names := &s.names[row]
	names.Lock()
	defer names.Unlock()
	for i := range names.keys {
		if s.slots[row][i].Load() == 0 {
			continue
		}
		key, count := string(names.keys[i]), int64(s.slots[row][i].Swap(0)&countMask)
		// Two goroutines that meet a new key at once can each give it a slot.
		if twin := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == key }); twin >= 0 {
			entries[twin].Count += count
		} else {
			entries = append(entries, Entry{key, count})
		}
	}
	return entries
}
