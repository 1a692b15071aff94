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
	roomyKey    = 54 // the bytes of a key that fit in a name's cache line
	countMask   = math.MaxUint32
)

// sketch counts the heaviest keys of a stream in fixed memory, in the manner of
// Misra and Gries. A key that finds its bucket full takes one hit off the lightest
// there, or its place if that was the last. So a count can be too low, and is too
// high only if two keys meet in a slot and agree in 31 more bits of a randomly seeded hash.
//
// A key that takes another's place is copied only at its second hit, since in a stream
// of cold keys nearly every hit takes a place and soon loses it. Until then its slot is
// unnamed, and if the slice ends first, that one hit goes uncounted.
//
// The rows after the buckets are stripes, one of which each goroutine uses. The first
// keys to reach busyHits, which are the heaviest, go on counting there, so that
// cores which all read one key do not fight over its cache line.
type sketch struct {
	// A slot is a tag from the key's hash and its count, or 0. An unnamed slot has
	// only the tag, and stands for one hit.
	slots [rows][rowSlots]atomic.Uint64
	names [rows][rowSlots]name
	// longKeys has the keys that do not fit in their name, under its lock. A slot keeps its
	// buffer from key to key, and so allocates only for one that is longer than all before.
	longKeys [rows][rowSlots][]byte
	seed     maphash.Seed
}

// name is a copy of a slot's key, since a caller may reuse the key's bytes. It fills
// one cache line.
type name struct {
	sync.Mutex // held to name the slot, and to empty it
	length     uint16
	short      [roomyKey]byte
}

func newSketch() *sketch { return &sketch{seed: maphash.MakeSeed()} }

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
		count := held ^ tag
		switch {
		case count > countMask: // another key's, or free
			step++
			if step == rowSlots && !s.admit(bucket, home, tag, key) {
				step = 0
			}
		case count == 0: // this key's, and unnamed
			if s.replace(bucket, (home+step)%rowSlots, held, tag|2, key) {
				return
			}
		case striped == 0 && count >= busyHits && s.replace(stripe, home, 0, tag|1, key):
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
		held := slots[i].Load()
		if hits(held) < hits(light) {
			lightest, light = i, held
		}
	}
	switch {
	case light&^countMask == tag:
		return false
	case light&countMask > 1:
		return slots[lightest].CompareAndSwap(light, light-1)
	case light != 0:
		return slots[lightest].CompareAndSwap(light, tag)
	}
	return s.replace(bucket, lightest, 0, tag|1, key)
}

// hits returns how many hits a slot stands for. Every tag has the top bit set.
func hits(held uint64) uint64 { return max(held&countMask, held>>63) }

// replace sets a slot and its name, unless the slot has changed since it held old.
func (s *sketch) replace(row, slot, old, next uint64, key string) bool {
	n := &s.names[row][slot]
	n.Lock()
	defer n.Unlock()
	if !s.slots[row][slot].CompareAndSwap(old, next) {
		return false
	}
	n.length = uint16(len(key))
	if len(key) <= roomyKey {
		copy(n.short[:], key)
	} else {
		s.longKeys[row][slot] = append(s.longKeys[row][slot][:0], key...)
	}
	return true
}

// take empties a slot, and returns what it held. The count is 0 if it was unnamed.
func (s *sketch) take(row, slot int) (key string, count int64) {
	n := &s.names[row][slot]
	n.Lock()
	defer n.Unlock()
	count = int64(s.slots[row][slot].Swap(0) & countMask)
	if count == 0 {
		return "", 0
	}
	if n.length > roomyKey {
		return string(s.longKeys[row][slot]), count
	}
	return string(n.short[:n.length]), count
}

// drain empties the sketch, and returns its heaviest keys.
func (s *sketch) drain(most int) []Entry {
	best, striped := topK{size: most}, map[string]int64{}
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
	for i := range rowSlots {
		if s.slots[row][i].Load() == 0 {
			continue
		}
		key, count := s.take(row, i)
		if count == 0 {
			continue
		}
		// Two goroutines that meet a new key at once can each give it a slot.
		if twin := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == key }); twin >= 0 {
			entries[twin].Count += count
		} else {
			entries = append(entries, Entry{key, count})
		}
	}
	return entries
}
