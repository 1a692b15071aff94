package cache_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/msgpack"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const (
	historySeed      = 1
	historyKeys      = 3
	historyInstances = 3
	historyWorkers   = 9
	historySteps     = 60
)

// A row's value is its version, and commits count up from 1. A change is two
// operations, since a read between them may give either the old or the new row.
type historyVerb int

const (
	historyCommit  historyVerb = iota // the database stores a version
	historyDelete                     // it stores a version in which the row is absent
	historyConfirm                    // Invalidate, Write or Clear returns nil, having covered this version
	historyRead                       // a Strict read gives this version, or 0 for "not found"
)

type historyOp struct {
	verb         historyVerb
	key, version int
}

// historyRow is the state of one key. Version 0 is absent.
type historyRow struct{ committed, deleted, confirmed int }

var historyModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := map[int][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(historyOp).key
			byKey[key] = append(byKey[key], op)
		}
		return slices.Collect(maps.Values(byKey))
	},
	Init: func() any { return historyRow{} },
	Step: func(state, input, _ any) (bool, any) {
		row, op := state.(historyRow), input.(historyOp)
		switch op.verb {
		case historyCommit:
			row.committed = op.version
		case historyDelete:
			row.committed, row.deleted = op.version, op.version
		case historyConfirm:
			row.confirmed = max(row.confirmed, op.version)
		case historyRead:
			if op.version == 0 {
				return row.confirmed <= row.deleted, row
			}
			return row.confirmed <= op.version && op.version <= row.committed, row
		}
		return true, row
	},
}

// historyShop is a database that records what is done to it and to its caches.
type historyShop struct {
	clock atomic.Int64

	mu      sync.Mutex
	rows    [historyKeys]historyRow
	delays  *rand.Rand
	history []porcupine.Operation
}

// record notes an operation that has just returned.
func (s *historyShop) record(began int64, op historyOp) {
	ended := s.clock.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history, porcupine.Operation{Input: op, Call: began, Return: ended})
}

func (s *historyShop) commit(verb historyVerb, key int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	row := &s.rows[key]
	if row.committed++; verb == historyDelete {
		row.deleted = row.committed
	}
	now := s.clock.Add(1)
	s.history = append(s.history, porcupine.Operation{Input: historyOp{verb, key, row.committed}, Call: now, Return: now})
	return row.committed
}

func (s *historyShop) snapshot() [historyKeys]historyRow {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rows
}

// linger holds an answer back, so that changes overtake it.
func (s *historyShop) linger() {
	s.mu.Lock()
	delay := time.Duration(s.delays.Int64N(int64(4 * time.Millisecond)))
	s.mu.Unlock()
	time.Sleep(delay)
}

func (s *historyShop) loadMany(_ context.Context, keys []int) (map[int]int, error) {
	defer s.linger()
	rows, versions := s.snapshot(), map[int]int{}
	for _, key := range keys {
		if row := rows[key]; row.committed != row.deleted {
			versions[key] = row.committed
		}
	}
	return versions, nil
}

// step runs one random operation.
func (s *historyShop) step(ctx context.Context, l *cache.Loader[int, int], random *rand.Rand) (err error) {
	key, began := random.IntN(historyKeys), s.clock.Add(1)
	var (
		version int
		done    []historyOp
	)
	switch n := random.IntN(100); {
	case n < 43:
		if version, err = l.Strict().Get(ctx, key); errors.Is(err, cache.ErrNotFound) {
			err = nil
		}
		done = append(done, historyOp{historyRead, key, version})
	case n < 58:
		keys := random.Perm(historyKeys)
		var versions map[int]int
		versions, err = l.Strict().GetMany(ctx, keys)
		for _, key := range keys {
			done = append(done, historyOp{historyRead, key, versions[key]})
		}
	case n < 61:
		err = l.Refresh(ctx, key)
	case n < 64:
		_, err = l.Warm(ctx, listed(random.Perm(historyKeys)...), cache.WarmOptions{})
	case n < 70:
		// Plain reads promise less, but they compete for leases and fill entries.
		_, err = l.GetMany(ctx, []int{key})
	case n < 86:
		verb := historyCommit
		if n < 74 {
			verb = historyDelete
		}
		done = append(done, historyOp{historyConfirm, key, s.commit(verb, key)})
		err = l.Invalidate(ctx, key)
	case n < 97:
		err = l.Write(ctx, key, func(context.Context) (int, error) {
			defer s.linger()
			version = s.commit(historyCommit, key)
			return version, nil
		})
		done = append(done, historyOp{historyConfirm, key, version})
	default:
		s.commit(historyCommit, key)
		for key, row := range s.snapshot() {
			done = append(done, historyOp{historyConfirm, key, row.committed})
		}
		err = l.Clear(ctx)
	}
	for _, op := range done {
		s.record(began, op)
	}
	return err
}

func historyCheck(history []porcupine.Operation) porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(historyModel, history, time.Minute)
}

// allHot calls every key hot.
type allHot struct{}

func (allHot) Record(string)     {}
func (allHot) IsHot(string) bool { return true }

func TestStrictHistory(t *testing.T) {
	runHistory(t, func(*fixture, *cache.Config[int, int]) {})
}

// Entries are so brief that refreshes ahead, stale values and repeats race with the changes.
// It runs alone, since it keeps miniredis too busy for the heartbeats of other tests.
func TestStrictHistoryWithFeatures(t *testing.T) {
	runHistory(t, func(f *fixture, c *cache.Config[int, int]) {
		c.Filter, c.HotKeys, c.ReplicaClient = f.filter(), allHot{}, f.client
		c.TTLFor = func(_, version int) time.Duration { return time.Duration(version%4*8-1) * time.Millisecond }
		c.StaleWhileRevalidate, c.InvalidateAgain = time.Minute, 20*time.Millisecond
		c.Codec, c.LocalBytes = msgpack.Codec[int]{}, 500
	})
}

func runHistory(t *testing.T, configure func(*fixture, *cache.Config[int, int])) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		shop := &historyShop{delays: rand.New(rand.NewPCG(historySeed, historyWorkers))}
		f := newFixture(t, srv)
		cfg := cache.Config[int, int]{Name: f.name, LoadMany: shop.loadMany}
		var loaders []*cache.Loader[int, int]
		for range historyInstances {
			configure(f, &cfg)
			loaders = append(loaders, inputLoader(t, srv.Client(t), cfg))
		}

		var workers sync.WaitGroup
		for i := range uint64(historyWorkers) {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(historySeed, i))
				for range historySteps {
					assert.NoError(t, shop.step(t.Context(), loaders[i%historyInstances], random))
				}
			})
		}
		workers.Wait()
		require.Equal(t, porcupine.Ok, historyCheck(shop.history))

		var redisHits int64
		for _, l := range loaders {
			redisHits += l.Stats().RedisHits
		}
		assert.Positive(t, redisHits, "a Loader that caches nothing would pass the check")
	})
}

func TestHistoryCheckerCanFail(t *testing.T) {
	at := func(call, ret int64, verb historyVerb, version int) porcupine.Operation {
		return porcupine.Operation{Input: historyOp{verb: verb, version: version}, Call: call, Return: ret}
	}
	changes := []porcupine.Operation{
		at(1, 1, historyCommit, 1), at(2, 3, historyConfirm, 1),
		at(10, 10, historyCommit, 2), at(11, 20, historyConfirm, 2),
		at(30, 30, historyDelete, 3), at(31, 40, historyConfirm, 3),
	}
	for name, c := range map[string]struct {
		read porcupine.Operation
		want porcupine.CheckResult
	}{
		"old, begun before Invalidate returned": {at(19, 25, historyRead, 1), porcupine.Ok},
		"new, before Invalidate returned":       {at(9, 12, historyRead, 2), porcupine.Ok},
		"absent after the deletion":             {at(41, 42, historyRead, 0), porcupine.Ok},
		"old, begun after Invalidate returned":  {at(21, 25, historyRead, 1), porcupine.Illegal},
		"not committed yet":                     {at(5, 9, historyRead, 2), porcupine.Illegal},
		"absent while the row exists":           {at(21, 25, historyRead, 0), porcupine.Illegal},
		"present after the deletion":            {at(41, 42, historyRead, 2), porcupine.Illegal},
	} {
		assert.Equal(t, c.want, historyCheck(append(slices.Clone(changes), c.read)), name)
	}
}
