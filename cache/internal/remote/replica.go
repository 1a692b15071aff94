package remote

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// confirmedKeys is how many keys can be read from replicas at a time.
	confirmedKeys = 1 << 18
	// tagBits of a confirmation say which key and stamp it is for.
	tagBits = 16
)

// Replicas is the way to Redis's replicas. A nil one is never used.
//
// A replica lags by an unknown time, so its word alone is never taken. The Loader
// remembers a hash of each entry that the primary gave it, together with the key's
// stamp. A replica's entry counts only if it is that very entry and the stamp has
// not moved. That makes it as good as a local copy, for 8 bytes a key.
type Replicas struct {
	pipe      *pipeline.Pipeline
	confirmed []atomic.Uint64
	seed      maphash.Seed
}

// NewReplicas returns replicas that are used until the owner stops.
func NewReplicas(owner *service.Service, cfg pipeline.Config) *Replicas {
	return &Replicas{pipe: pipeline.New(owner, cfg), confirmed: make([]atomic.Uint64, confirmedKeys), seed: maphash.MakeSeed()}
}

// Read replies with a replica's entry, or nil.
func (r *Replicas) Read(id string) pipeline.Call { return r.pipe.Start(readCommand(id)) }

// MayHave reports whether an entry was confirmed for the id under this stamp.
func (r *Replicas) MayHave(id string, stamp uint64) bool {
	if r == nil {
		return false
	}
	cell, tag := r.cell(id, stamp)
	return uint16(cell.Load()) == uint16(tag)
}

// Confirm notes the entry that the primary gave for the id under this stamp.
func (r *Replicas) Confirm(id string, stamp uint64, e entry.Entry) {
	if r != nil {
		cell, tag := r.cell(id, stamp)
		cell.Store(r.seal(tag, e))
	}
}

// IsConfirmed reports whether a replica's entry is the one that was confirmed under this stamp.
func (r *Replicas) IsConfirmed(id string, stamp uint64, e entry.Entry) bool {
	cell, tag := r.cell(id, stamp)
	return cell.Load() == r.seal(tag, e)
}

func (r *Replicas) cell(id string, stamp uint64) (cell *atomic.Uint64, tag uint64) {
	hash := maphash.String(r.seed, id)
	return &r.confirmed[hash%confirmedKeys], maphash.Comparable(r.seed, [2]uint64{hash, stamp})
}

func (r *Replicas) seal(tag uint64, e entry.Entry) uint64 {
	return tag ^ maphash.String(r.seed, e.Content)<<tagBits
}
