package shard

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/stock/internal/record"
)

// ArchiveTimeouts is how many RedisTimeouts an Archive may take to answer.
const ArchiveTimeouts = 5

// Archive is a database that keeps what Redis forgets. Each answer covers every event
// that the shard had journaled when it was asked for, or else is an error.
type Archive interface {
	// Order returns an order's last event, passing over the markers that Cancel leaves,
	// and the event of its return with an ID. Either is nil if there is none.
	Order(ctx context.Context, sh *Shard, name, returnID string) (last, returned *record.Entry, err error)
	// Request returns a SKU's latest event of a kind with a request ID, or nil.
	Request(ctx context.Context, sh *Shard, kind record.Kind, sku, id string) (*record.Entry, error)
	// ProvesLoss reports whether the database has a change that the open shard lacks. Unlike
	// the others it waits for no event, and it can be called during a roll call.
	ProvesLoss(ctx context.Context, sh *Shard) (bool, error)
}

// SetArchive is called by a Ledger, before it hands out its Store.
func (f *Finder) SetArchive(a Archive) { f.archive.Store(&a) }

// Archive returns the store's Archive, or nil if it has no ledger.
func (sh *Shard) Archive() Archive {
	if a := sh.finder.archive.Load(); a != nil {
		return *a
	}
	return nil
}

// Earlier returns the event of a request that was made on an escaped SKU before this call,
// however long ago. It is nil if there was none since the SKU was created, or if there is no
// Archive. The shard is the SKU's owner.
//
// After nil the caller runs its script, which must remember the ID for [Shard.KeepRequests].
// A copy of the request that got in between is then still known to Redis.
func (sh *Shard) Earlier(ctx context.Context, kind record.Kind, sku, id string) (*record.Entry, error) {
	if sh.Archive() == nil {
		return nil, nil
	}
	e, err := sh.Archive().Request(ctx, sh, kind, record.Unescape(sku), id)
	if err != nil || e == nil {
		return nil, err
	}
	d, err := sh.Definition(ctx, sku)
	if err != nil || !d.Exists() || e.Position < d.Generation {
		return nil, err
	}
	return e, nil
}

// KeepRequests returns how long Redis remembers a SKU's request. With an Archive that is
// longer than a call can take, even if Retention is not.
func (sh *Shard) KeepRequests() time.Duration {
	if sh.Archive() == nil {
		return sh.Config.Retention
	}
	return max(sh.Config.Retention, 4*ArchiveTimeouts*sh.Config.RedisTimeout)
}
