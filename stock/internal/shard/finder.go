package shard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/input"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Config is what the shards need of stock.Config, with the defaults filled in.
type Config struct {
	Name         string
	Shards       int
	Journal      bool
	MaxBacklog   int64
	Retention    time.Duration
	MinReplicas  int
	RedisTimeout time.Duration
	RelayTimeout time.Duration
	Logger       *slog.Logger

	// Dismissed is called, and must not block, when the store has been removed.
	Dismissed func()
	// OffRoll is for the Finder that removes it, which does not enrol.
	OffRoll bool
}

// Finder finds a store's shards in Redis, or creates them, and remembers them.
type Finder struct {
	Config  Config
	Service *service.Service
	// Batches counts the round trips that carried calls on orders.
	Batches atomic.Int64

	Pipeline *pipeline.Pipeline
	// SelfRestoring is set by a Ledger, so that nobody is told to call Restore.
	SelfRestoring atomic.Bool

	clustered     bool
	found         atomic.Pointer[Set]
	attaching     *batch.Queue[bool, attachment]
	reads, writes Lane
	witness       Witness
	archive       atomic.Pointer[Archive]
	barred        atomic.Pointer[error]
	lastLoss      atomic.Pointer[string]
}

// NewFinder returns a Finder. Its owner calls Enrol next.
func NewFinder(client rueidis.Client, svc *service.Service, cfg Config) *Finder {
	f := &Finder{Config: cfg, Service: svc}
	f.attaching = NewSerialQueue(f, f.runAttach)
	f.connect(client)
	return f
}

// Found returns the shards, or nil until they have been found.
func (f *Finder) Found() *Set { return f.found.Load() }

// ForSKU checks a SKU, and returns its escaped name and the shards.
func (f *Finder) ForSKU(ctx context.Context, sku string) (string, *Set, error) {
	if err := input.Name("the SKU", sku); err != nil {
		return "", nil, err
	}
	set, err := f.AttachFor(ctx, sku)
	return record.Escape(sku), set, err
}

// ErrNoStore means that Redis has never had the store, as far as this Store knows.
var ErrNoStore = errors.New("the store has not been created")

type attachment struct {
	set *Set
	err error
}

// Attach finds the store in Redis, and creates it if asked. Once a Store has
// found it, it never takes an empty Redis for a new store.
func (f *Finder) Attach(ctx context.Context, create bool) (*Set, error) {
	if err := f.whyBarred(ctx); err != nil {
		return nil, err
	}
	if set := f.found.Load(); set != nil {
		return set, nil
	}
	if err := fault.Ended(ctx); err != nil {
		return nil, err
	}
	a, err := Await(ctx, f.attaching.Add(create, 1))
	if err != nil {
		return nil, fault.TookNothing(err)
	}
	return a.set, fault.TookNothing(a.err)
}

// AttachFor is Attach for a call about a SKU.
func (f *Finder) AttachFor(ctx context.Context, sku string) (*Set, error) {
	set, err := f.Attach(ctx, false)
	if errors.Is(err, ErrNoStore) {
		err = UnknownSKU(record.Escape(sku))
	}
	return set, err
}

// Verify is Attach for a caller that must know of every loss so far. It returns once
// the running instances have closed the shards that such a loss has touched.
func (f *Finder) Verify(ctx context.Context) (*Set, error) {
	if err := f.verify(ctx, record.MetaKey(f.Config.Name)); err != nil {
		return nil, err
	}
	set, err := f.Attach(ctx, false)
	if err != nil {
		return nil, err
	}
	return set, InParallel(set.All, func(sh *Shard) error { return f.verify(ctx, sh.Keys.State) })
}

func (f *Finder) verify(ctx context.Context, key string) error {
	if err := f.Pipeline.Verify(ctx, key); err != nil {
		return cmp.Or(fault.Ended(ctx), fault.Unavailable(err))
	}
	return nil
}

// Peek returns the shards during a roll call, or nil if Redis has no store that can be read.
func (f *Finder) Peek(ctx context.Context) (*Set, error) {
	if set := f.found.Load(); set != nil {
		return set, nil
	}
	meta, err := f.reads.Urgent().Do(ctx, Plain("GET", record.MetaKey(f.Config.Name)))
	words := record.Fields{Rest: Text(meta)}
	id, status := words.Identity(), words.Word()
	if !words.Done() || status != record.StatusOpen {
		return nil, err
	}
	return f.newSet(id), nil
}

func (f *Finder) runAttach(ctx context.Context, creates []bool) ([]attachment, error) {
	a := attachment{set: f.found.Load()}
	if a.set == nil {
		a.set, a.err = f.find(ctx, slices.Contains(creates, true))
		f.found.CompareAndSwap(nil, a.set)
	}
	return slices.Repeat([]attachment{a}, len(creates)), nil
}

func (f *Finder) find(ctx context.Context, create bool) (*Set, error) {
	key := record.MetaKey(f.Config.Name)
	meta, err := f.reads.Do(ctx, Plain("GET", key))
	if err == nil && Text(meta) == "" && create {
		// Redis may have been wiped a moment ago. If so, this waits until the
		// running instances have put the meta key back.
		if err := f.verify(ctx, key); err != nil {
			return nil, err
		}
		meta, err = f.reads.Do(ctx, Plain("GET", key))
	}
	if err != nil {
		return nil, err
	}
	if Text(meta) != "" {
		return f.adopt(ctx, Text(meta))
	}
	if !create {
		return nil, ErrNoStore
	}

	id, found, err := f.findShards(ctx)
	if err != nil {
		return nil, err
	}
	status := record.StatusNew
	if found {
		status = record.StatusOpen // shards that are missing are lost, not yet to be made
	}
	return f.Propose(ctx, id, status)
}

// findShards looks for a store that has lost its meta key. It returns that
// store's identity, or else one for a new store.
func (f *Finder) findShards(ctx context.Context) (id record.Identity, found bool, err error) {
	id = record.Identity{ID: token.New(), Shards: f.Config.Shards, Journal: f.Config.Journal}
	if id.Shards == 0 {
		id.Shards, err = f.defaultShards(ctx)
		if err != nil {
			return id, false, err
		}
	}
	raw, err := f.newSet(id).ReadStates(ctx)
	if err != nil {
		return id, false, err
	}
	for _, state := range raw {
		if state != "" {
			survivor, err := record.ParseShard(state)
			return survivor.Identity, true, err
		}
	}
	return id, false, nil
}

// Propose writes the meta key, unless another instance was first, and adopts what it holds.
func (f *Finder) Propose(ctx context.Context, id record.Identity, status string) (*Set, error) {
	meta := id.String() + " " + status
	earlier, err := f.writes.Do(ctx, Plain("SET", record.MetaKey(f.Config.Name), meta, "NX", "GET"))
	if err != nil {
		return nil, err
	}
	if Text(earlier) != "" {
		meta = Text(earlier)
	}
	return f.adopt(ctx, meta)
}

// adopt checks the stored settings against the config, and finishes a creation
// that is under way or was cut short.
func (f *Finder) adopt(ctx context.Context, meta string) (*Set, error) {
	words := record.Fields{Rest: meta}
	id, status := words.Identity(), words.Word()
	err := words.Check("the store")
	switch {
	case err != nil:
		return nil, err
	case status == record.StatusRemoved:
		return nil, fault.ErrRemoved
	case f.Config.Shards != 0 && f.Config.Shards != id.Shards:
		return nil, fault.Invalid("Shards is %d, but the store %s has %d", f.Config.Shards, f.Config.Name, id.Shards)
	case f.Config.Journal && !id.Journal:
		return nil, fault.Invalid("Journal is set, but the store %s was created without one", f.Config.Name)
	}
	set := f.newSet(id)
	if status != record.StatusNew {
		return set, nil
	}

	calls := make([]Call, set.Shards)
	for i, sh := range set.All {
		calls[i] = sh.Writes.Start(Plain("SET", sh.Keys.State, record.ShardState{Identity: id, Status: record.StatusOpen}.String(), "NX"))
	}
	for _, call := range calls {
		if _, err := call.wait(ctx); err != nil {
			return nil, err
		}
	}
	if _, err := f.writes.Do(ctx, Plain("SET", record.MetaKey(f.Config.Name), id.String()+" "+record.StatusOpen, "XX")); err != nil {
		return nil, err
	}
	return set, nil
}

// RestoreLease returns the lease that lets one instance at a time restore the store.
func (f *Finder) RestoreLease() lease.Key { return f.writes.Lease(record.RestoreKey(f.Config.Name)) }
