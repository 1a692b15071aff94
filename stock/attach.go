package stock

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/token"
)

const shardsPerPrimary = 4

// errNoStore means that Redis has never had the store, as far as this Store knows.
var errNoStore = errors.New("the store has not been created")

type attachment struct {
	site *site
	err  error
}

// attach finds the store in Redis, and creates it if asked. Once a Store has
// found it, it never takes an empty Redis for a new store.
func (s *Store) attach(ctx context.Context, create bool) (*site, error) {
	if at := s.site.Load(); at != nil {
		return at, nil
	}
	if err := ended(ctx); err != nil {
		return nil, err
	}
	a, err := await(ctx, s.attaching.Add(create, 1))
	if err != nil {
		return nil, tookNothing(err)
	}
	return a.site, tookNothing(a.err)
}

// attachFor is attach for a call about a SKU.
func (s *Store) attachFor(ctx context.Context, sku string) (*site, error) {
	at, err := s.attach(ctx, false)
	if errors.Is(err, errNoStore) {
		err = unknownSKU(escape(sku))
	}
	return at, err
}

func (s *Store) runAttach(ctx context.Context, creates []bool) ([]attachment, error) {
	a := attachment{site: s.site.Load()}
	if a.site == nil {
		a.site, a.err = s.find(ctx, slices.Contains(creates, true))
		s.site.CompareAndSwap(nil, a.site)
	}
	return slices.Repeat([]attachment{a}, len(creates)), nil
}

func (s *Store) find(ctx context.Context, create bool) (*site, error) {
	meta, err := s.control.do(ctx, plain("GET", metaKey(s.cfg.Name)))
	if err != nil {
		return nil, err
	}
	if text(meta) != "" {
		return s.adopt(ctx, text(meta))
	}
	if !create {
		return nil, errNoStore
	}

	id, found, err := s.findShards(ctx)
	if err != nil {
		return nil, err
	}
	status := statusNew
	if found {
		status = statusOpen // shards that are missing are lost, not yet to be made
	}
	return s.propose(ctx, id, status)
}

// findShards looks for a store that has lost its meta key. It returns that
// store's identity, or else one for a new store.
func (s *Store) findShards(ctx context.Context) (id identity, found bool, err error) {
	id = identity{id: token.New(), shards: s.cfg.Shards, journal: s.cfg.Journal}
	if id.shards == 0 {
		id.shards = 1
		if s.client.Mode() == rueidis.ClientModeCluster {
			layout, err := topology.Read(ctx, s.client, s.svc)
			if err != nil {
				return id, false, unavailable(err)
			}
			id.shards = min(shardsPerPrimary*len(layout), maxShards)
		}
	}
	raw, err := s.newSite(id).readStates(ctx)
	if err != nil {
		return id, false, err
	}
	for _, state := range raw {
		if state != "" {
			survivor, err := parseShard(state)
			return survivor.identity, true, err
		}
	}
	return id, false, nil
}

// readStates returns each shard's state, or "" where it has none.
func (at *site) readStates(ctx context.Context) ([]string, error) {
	calls := make([]sent, at.shards)
	for i, sh := range at.all {
		calls[i] = sh.reads.start(plain("GET", sh.keys.state))
	}
	states := make([]string, at.shards)
	for i, call := range calls {
		reply, err := call.wait(ctx)
		if err != nil {
			return nil, tookNothing(err)
		}
		states[i] = text(reply)
	}
	return states, nil
}

// propose writes the meta key, unless another instance was first, and adopts what it holds.
func (s *Store) propose(ctx context.Context, id identity, status string) (*site, error) {
	meta := id.String() + " " + status
	earlier, err := s.control.do(ctx, plain("SET", metaKey(s.cfg.Name), meta, "NX", "GET"))
	if err != nil {
		return nil, err
	}
	if text(earlier) != "" {
		meta = text(earlier)
	}
	return s.adopt(ctx, meta)
}

// adopt checks the stored settings against the config, and finishes a creation
// that is under way or was cut short.
func (s *Store) adopt(ctx context.Context, meta string) (*site, error) {
	f := fields{rest: meta}
	id, status := f.identity(), f.word()
	switch err := f.check("the store"); {
	case err != nil:
		return nil, err
	case s.cfg.Shards != 0 && s.cfg.Shards != id.shards:
		return nil, invalid("Shards is %d, but the store %s has %d", s.cfg.Shards, s.cfg.Name, id.shards)
	case s.cfg.Journal && !id.journal:
		return nil, invalid("Journal is set, but the store %s was created without one", s.cfg.Name)
	}
	at := s.newSite(id)
	if status != statusNew {
		return at, nil
	}

	calls := make([]sent, at.shards)
	for i, sh := range at.all {
		calls[i] = sh.reads.start(plain("SET", sh.keys.state, shardState{identity: id, status: statusOpen}.String(), "NX"))
	}
	for _, call := range calls {
		if _, err := call.wait(ctx); err != nil {
			return nil, err
		}
	}
	if _, err := s.control.do(ctx, plain("SET", metaKey(s.cfg.Name), id.String()+" "+statusOpen, "XX")); err != nil {
		return nil, err
	}
	return at, nil
}
