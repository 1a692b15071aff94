package cache

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// confirmedKeys is how many keys can be read from replicas at a time.
	confirmedKeys = 1 << 18
	// tagBits of a confirmation say which key and stamp it is for.
	tagBits = 16
)

// replicas is the way to Redis's replicas. A nil one is never used.
//
// A replica lags by an unknown time, so its word alone is never taken. The Loader
// remembers a hash of each entry that the primary gave it, together with the key's
// stamp. A replica's entry counts only if it is that very entry and the stamp has
// not moved. That makes it as good as a local copy, for 8 bytes a key.
type replicas struct {
	*pipeline.Pipeline
	confirmed []atomic.Uint64
	seed      maphash.Seed
}

func newReplicas(owner *service.Service, cfg pipeline.Config) *replicas {
	return &replicas{Pipeline: pipeline.New(owner, cfg), confirmed: make([]atomic.Uint64, confirmedKeys), seed: maphash.MakeSeed()}
}

// mayHave reports whether an entry was confirmed for the id under this stamp.
func (r *replicas) mayHave(id string, s stamp) bool {
	if r == nil {
		return false
	}
	cell, tag := r.cell(id, s)
	return uint16(cell.Load()) == uint16(tag)
}

func (r *replicas) confirm(id string, s stamp, e entry) {
	if r != nil {
		cell, tag := r.cell(id, s)
		cell.Store(r.seal(tag, e))
	}
}

func (r *replicas) isConfirmed(id string, s stamp, e entry) bool {
	cell, tag := r.cell(id, s)
	return cell.Load() == r.seal(tag, e)
}

func (r *replicas) cell(id string, s stamp) (cell *atomic.Uint64, tag uint64) {
	hash := maphash.String(r.seed, id)
	return &r.confirmed[hash%confirmedKeys], maphash.Comparable(r.seed, [3]uint64{hash, uint64(s.count), uint64(s.epoch)})
}

func (r *replicas) seal(tag uint64, e entry) uint64 {
	return tag ^ maphash.String(r.seed, e.content)<<tagBits
}
