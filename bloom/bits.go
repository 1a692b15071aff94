package bloom

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

const (
	chunkBytes = 256 << 10
	chunkBits  = chunkBytes * 8
	chunkWords = chunkBytes / 8
	maxChunks  = 1024
	maxBits    = maxChunks * chunkBits
	minBits    = 1024
	maxHashes  = 64
)

// geometry is a filter's shape. Its bits are a multiple of 64.
type geometry struct{ bits, hashes, capacity uint64 }

func (g geometry) chunks() int { return int((g.bits + chunkBits - 1) / chunkBits) }

// hashOf and position are part of the stored format.
func hashOf(key string) uint64 { return xxhash.Sum64String(key) }

// position returns the bit for a hash, and the hash for the key's next bit: a
// step of Knuth's 64-bit congruential generator, whose high bits pick the place.
func (g geometry) position(hash uint64) (bit, next uint64) {
	bit, _ = bits.Mul64(hash, g.bits)
	return bit, hash*6364136223846793005 + 1442695040888963407
}

// bitset is a filter in memory, safe for concurrent use without a lock. Its bits
// are in the order of Redis's SETBIT.
type bitset struct {
	geometry
	generation uint64
	words      []atomic.Uint64
	ones       atomic.Int64
	warned     atomic.Bool // of being past capacity
}

func newBitset(g geometry, generation uint64) *bitset {
	return &bitset{geometry: g, generation: generation, words: make([]atomic.Uint64, g.bits/64)}
}

func mask(bit uint64) uint64 { return 1 << 63 >> (bit % 64) }

func (b *bitset) has(hash uint64) bool {
	for range b.hashes {
		var bit uint64
		bit, hash = b.position(hash)
		if b.words[bit/64].Load()&mask(bit) == 0 {
			return false
		}
	}
	return true
}

// add does nothing on a nil bitset.
func (b *bitset) add(hashes ...uint64) {
	if b == nil {
		return
	}
	ones := 0
	for _, hash := range hashes {
		for range b.hashes {
			var bit uint64
			bit, hash = b.position(hash)
			ones += b.or(bit/64, mask(bit))
		}
	}
	b.ones.Add(int64(ones))
}

// or returns how many of the bits were not set before.
func (b *bitset) or(word, set uint64) int {
	for {
		old := b.words[word].Load()
		if old|set == old || b.words[word].CompareAndSwap(old, old|set) {
			return bits.OnesCount64(set &^ old)
		}
	}
}

// chunkSize returns a chunk's length in bytes.
func (g geometry) chunkSize(chunk int) int { return min(int(g.bits/8)-chunk*chunkBytes, chunkBytes) }

func (b *bitset) chunk(chunk int) []byte {
	data := make([]byte, b.chunkSize(chunk))
	for i := 0; i < len(data); i += 8 {
		binary.BigEndian.PutUint64(data[i:], b.words[chunk*chunkWords+i/8].Load())
	}
	return data
}

// merge sets the bits of a chunk, which has its full size.
func (b *bitset) merge(chunk int, data []byte) {
	ones := 0
	for i := 0; i < len(data); i += 8 {
		ones += b.or(uint64(chunk*chunkWords+i/8), binary.BigEndian.Uint64(data[i:]))
	}
	b.ones.Add(int64(ones))
}

func (b *bitset) fill() float64 { return float64(b.ones.Load()) / float64(b.bits) }

// keys estimates how many distinct keys were added.
func (b *bitset) keys() int64 {
	return int64(math.Round(-float64(b.bits) / float64(b.hashes) * math.Log(max(1-b.fill(), 1/float64(b.bits)))))
}
