package generation

import (
	"encoding/base64"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache/internal/basis"
)

const (
	// recordBytes is the length of a record: the 48 bits of a name's hash, in base 64.
	recordBytes = 8
	// remembered is how many different names an instance remembers at least, and half of the most.
	// A name that is invalidated again takes no more room, so a running instance usually
	// knows far more of the past than the ring in Redis does.
	remembered = 200_000
)

// AnyKey is the name that is recorded for a prefix. It ends all that was built on the cache's keys.
const AnyKey = "{*"

var anyKey = basis.Hash(AnyKey)

func encodeRecords(names []string) string {
	hashes := make([]byte, 0, 6*len(names)+2)
	for _, name := range names {
		hashes = binary.LittleEndian.AppendUint64(hashes, basis.Hash(name))
		hashes = hashes[:len(hashes)-2]
	}
	return base64.StdEncoding.EncodeToString(hashes)
}

// decodeRecords takes what it cannot read for no records, which leaves a gap.
func decodeRecords(text string) []uint64 {
	raw, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(text)%recordBytes != 0 {
		return nil
	}
	hashes := make([]uint64, len(raw)/6)
	for i := range hashes {
		hashes[i] = uint64(binary.LittleEndian.Uint32(raw[6*i:])) | uint64(binary.LittleEndian.Uint16(raw[6*i+4:]))<<32
	}
	return hashes
}

// records is what an instance knows of the invalidations in one series. A position there is a count of records.
type records struct {
	cache basis.Cache
	// contradicted says that Redis has shown a record at a position where another was known.
	contradicted atomic.Bool

	mu sync.RWMutex
	// It has every record after floor and up to position, and some up to highest.
	floor, position, highest int64
	recent, older            map[uint64]int64 // the last position of each hash
	olderEnd                 int64            // no position in older is higher
}

// take adds the records that end at a position, and passes those that are new to the copies
// in memory. After a gap, a message's records wait for it to be filled. Those of a reading
// are all that Redis still has, so then the gap is for good, and the floor rises over it.
func (r *records) take(hashes []uint64, end int64, allThereIs bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	start := end - int64(len(hashes))
	if start > r.position && allThereIs {
		r.floor, r.position = max(r.floor, start), start
		r.cache.OutdateAll()
	}
	for i, hash := range hashes {
		at := start + int64(i) + 1
		switch {
		case at <= r.last(hash):
		case at > r.position:
			r.put(hash, at)
		case at > r.floor:
			r.contradicted.Store(true)
			r.cache.OutdateAll()
		}
	}
	if start <= r.position {
		r.position = max(r.position, end)
	}
	r.highest = max(r.highest, end)
}

func (r *records) put(hash uint64, at int64) {
	if r.recent == nil || len(r.recent) == remembered {
		r.floor, r.olderEnd = max(r.floor, r.olderEnd), r.highest
		r.older, r.recent = r.recent, map[uint64]int64{}
	}
	r.recent[hash] = at
	r.highest = max(r.highest, at)
	outdate(r.cache, hash)
}

func outdate(cache basis.Cache, hash uint64) {
	if hash == anyKey {
		cache.OutdateAll()
	} else {
		cache.Outdate(hash)
	}
}

func (r *records) last(hash uint64) int64 {
	if at, ok := r.recent[hash]; ok {
		return at
	}
	return r.older[hash]
}

func (r *records) known() (position, highest int64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.position, r.highest
}

// Finding is what a log says of a group.
type Finding struct {
	// Invalidated says that Name was, or with no Name, something in the whole cache that the group stands for.
	Invalidated bool
	Name        string
	// Forgotten says that the log no longer reaches back to the group's position.
	Forgotten bool
	// Position is how far the log was searched.
	Position int64
}

func (r *records) search(g *basis.Group, ofKeys bool) Finding {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := Finding{Position: max(r.position, g.Position), Forgotten: g.Position < r.floor}
	if r.highest <= g.Position {
		return found
	}
	found.Invalidated = len(g.Names) == 0 || ofKeys && r.last(anyKey) > g.Position
	for _, name := range g.Names {
		if r.last(basis.Hash(name)) > g.Position {
			found.Invalidated, found.Name = true, name
			break
		}
	}
	return found
}
