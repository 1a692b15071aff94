package cache_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/shopcache/shopcache/cache"
)

// The graph has three layers of nodes, with a cache for each. A node has a row of its
// own, and its value is built on that row and on the values of some earlier nodes.
const (
	graphLayers   = 3
	graphPerLayer = 4
	graphNodes    = graphLayers * graphPerLayer
	graphSteps    = 80

	// everyInstance is the viewer whose reads are Strict. The others are the instances.
	everyInstance = historyInstances
)

// sighting says that a value was built on a version of a node's row, or with 0 on its absence.
type sighting struct{ Node, Version int }

type (
	graphConfig = cache.Config[int, []sighting]
	graphLoader = cache.Loader[int, []sighting]
)

func layerOf(node int) int { return node / graphPerLayer }

// deletable rows are announced by key alone, since an absent row has no value to take tags from.
func deletable(node int) bool { return node%graphPerLayer == 0 }

func tagOf(node int) string { return "tag" + strconv.Itoa(node%2) }

// graphShop is a database that records what is done to it and to the caches over it.
type graphShop struct {
	children [graphNodes][]int
	clock    atomic.Int64

	mu      sync.Mutex
	rows    [graphNodes]historyRow
	history []porcupine.Operation
}

// newGraphShop draws the edges. Only the top layer, which has no LoadMany, also reads
// its own cache: two batches that did so could wait seconds for each other.
func newGraphShop(seed uint64) *graphShop {
	s, random := new(graphShop), rand.New(rand.NewPCG(seed, graphNodes))
	for node := graphPerLayer; node < graphNodes; node++ {
		earlier := graphPerLayer
		if layerOf(node) == graphLayers-1 {
			earlier = node
		}
		s.children[node] = random.Perm(earlier)[:1+random.IntN(3)]
	}
	for node := range graphNodes {
		s.commit(historyCommit, node)
	}
	return s
}

// record notes an operation that has just returned. Each viewer has a history of each row,
// in which a read is held to the changes that were confirmed to that viewer.
func (s *graphShop) record(began int64, verb historyVerb, seen []sighting, viewers ...int) {
	ended := s.clock.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, viewer := range viewers {
		for _, row := range seen {
			op := historyOp{verb, viewer*graphNodes + row.Node, row.Version}
			s.history = append(s.history, porcupine.Operation{Input: op, Call: began, Return: ended})
		}
	}
}

func (s *graphShop) commit(verb historyVerb, node int) sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	row := &s.rows[node]
	row.committed++
	if verb == historyDelete {
		row.deleted = row.committed
	}
	now := s.clock.Add(1)
	for viewer := range everyInstance + 1 {
		op := historyOp{verb, viewer*graphNodes + node, row.committed}
		s.history = append(s.history, porcupine.Operation{Input: op, Call: now, Return: now})
	}
	return sighting{node, row.committed}
}

func (s *graphShop) row(node int) (_ sighting, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	row := s.rows[node]
	return sighting{node, row.committed}, row.committed != row.deleted
}

// graphInstance has a Loader for each layer, all on one client.
type graphInstance struct {
	*graphShop
	number  int
	loaders [graphLayers]*graphLoader
}

func (s *graphShop) instance(f *fixture, number int, configure func(*graphConfig)) *graphInstance {
	in, client := &graphInstance{graphShop: s, number: number}, f.srv.Client(f)
	for layer := range in.loaders {
		cfg := graphConfig{
			Name: f.name + "." + strconv.Itoa(layer),
			Load: in.load,
			Tags: func(node int, _ []sighting) []string { return []string{tagOf(node)} },
		}
		if layer < graphLayers-1 {
			cfg.LoadMany = in.loadMany
		}
		configure(&cfg)
		in.loaders[layer] = inputLoader(f.T, client, cfg)
	}
	return in
}

func (in *graphInstance) loaderOf(node int) *graphLoader { return in.loaders[layerOf(node)] }

// sightings turns "not found" into a value.
func sightings(node int, value []sighting, err error) ([]sighting, error) {
	if errors.Is(err, cache.ErrNotFound) {
		return []sighting{{Node: node}}, nil
	}
	return value, err
}

// build holds its answer back, so that changes overtake it.
func (in *graphInstance) build(ctx context.Context, own sighting) ([]sighting, error) {
	defer time.Sleep(rand.N(2 * time.Millisecond))
	built := []sighting{own}
	for _, child := range in.children[own.Node] {
		value, err := in.loaderOf(child).Get(ctx, child)
		if value, err = sightings(child, value, err); err != nil {
			return nil, err
		}
		for _, row := range value {
			if !slices.Contains(built, row) {
				built = append(built, row)
			}
		}
	}
	return built, nil
}

func (in *graphInstance) load(ctx context.Context, node int) ([]sighting, error) {
	own, found := in.row(node)
	if !found {
		return nil, cache.ErrNotFound
	}
	return in.build(ctx, own)
}

func (in *graphInstance) loadMany(ctx context.Context, nodes []int) (map[int][]sighting, error) {
	values := map[int][]sighting{}
	for _, node := range nodes {
		value, err := in.load(ctx, node)
		if err == nil {
			values[node] = value
		} else if !errors.Is(err, cache.ErrNotFound) {
			return nil, err
		}
	}
	return values, nil
}

func (in *graphInstance) read(ctx context.Context, node int, strict bool) error {
	get, viewer := in.loaderOf(node).Get, in.number
	if strict {
		get, viewer = in.loaderOf(node).Strict().Get, everyInstance
	}
	began := in.clock.Add(1)
	value, err := get(ctx, node)
	value, err = sightings(node, value, err)
	in.record(began, historyRead, value, viewer)
	return err
}

func (in *graphInstance) readLayer(ctx context.Context, layer int) error {
	nodes := make([]int, graphPerLayer)
	for i := range nodes {
		nodes[i] = layer*graphPerLayer + i
	}
	began := in.clock.Add(1)
	values, err := in.loaders[layer].GetMany(ctx, nodes)
	for _, node := range nodes {
		value, found := values[node]
		if !found {
			value = []sighting{{Node: node}}
		}
		in.record(began, historyRead, value, in.number)
	}
	return err
}

// change commits a version of a node's row, and tells its Loader by the named method.
func (in *graphInstance) change(ctx context.Context, method string, verb historyVerb, node int) (err error) {
	l, began := in.loaderOf(node), in.clock.Add(1)
	var changed sighting
	if method != "Write" {
		changed = in.commit(verb, node)
	}
	switch method {
	case "Write":
		err = l.Write(ctx, node, func(ctx context.Context) ([]sighting, error) {
			changed = in.commit(verb, node)
			return in.build(ctx, changed)
		})
	case "InvalidateTags":
		err = l.InvalidateTags(ctx, tagOf(node))
	case "InvalidatePrefix":
		err = l.InvalidatePrefix(ctx, strconv.Itoa(node))
	case "Refresh":
		err = l.Refresh(ctx, node)
	case "Clear":
		err = l.Clear(ctx)
	default:
		err = l.Invalidate(ctx, node)
	}
	in.record(began, historyConfirm, []sighting{changed}, in.number, everyInstance)
	return err
}
