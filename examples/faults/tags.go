package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/shopcache/shopcache/cache"
)

// The tags workload is a random graph of nodes in three caches. A node has a row of its
// own, and its value is built on that row and on the values of some earlier nodes.
const (
	tagsGet    = "tags.get"    // Items has the oldest version of each row in the value, and N when it was built
	tagsStrict = "tags.strict" // likewise
	tagsChange = "tags.change" // N is the version committed, Who the method that announced it

	layers   = 3
	perLayer = 4
	nodes    = layers * perLayer
)

type builtValue struct {
	Oldest map[string]int64
	At     instant
}

type tagsWorkload struct {
	*app
	children [nodes][]int
	loaders  [layers]*cache.Loader[int, builtValue]
}

func nodeRow(node int) string { return "node" + strconv.Itoa(node) }
func nodeTag(node int) string { return "tag" + strconv.Itoa(node%2) }

func openTags(a *app) (err error) {
	w := &tagsWorkload{app: a}
	edges := rand.New(rand.NewPCG(a.Seed, nodes)) // every process draws the same graph
	for node := perLayer; node < nodes; node++ {
		w.children[node] = edges.Perm(node)[:1+edges.IntN(3)]
	}
	for layer := range w.loaders {
		w.loaders[layer], err = cache.New(a.client, cache.Config[int, builtValue]{
			Name: "layer" + strconv.Itoa(layer), Load: w.load, Logger: a.logger,
			Tags: func(node int, _ builtValue) []string { return []string{nodeTag(node)} },
			TTL:  24 * time.Hour, LocalTTL: localTTL, LoadTimeout: patience,
		})
		if err != nil {
			return err
		}
		a.parts = append(a.parts, w.loaders[layer])
	}
	a.work(2, 50*time.Millisecond, w.read)
	a.work(1, 300*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
		w.change(ctx, random)
		w.read(ctx, random)
	})
	a.probes = append(a.probes, w.probe)
	return nil
}

func (w *tagsWorkload) probe(context.Context) error {
	for layer, l := range w.loaders {
		if s := l.Stats(); !cacheIsWell(s) {
			return fmt.Errorf("the cache of layer %d is unwell: %+v", layer, s)
		}
	}
	return nil
}

func (w *tagsWorkload) load(ctx context.Context, node int) (builtValue, error) {
	return w.build(ctx, node, query[int64](w.db, "Version", nodeRow(node)))
}

// build dawdles before it returns, which is when an invalidation overtakes it.
func (w *tagsWorkload) build(ctx context.Context, node int, version int64) (builtValue, error) {
	oldest := map[string]int64{nodeRow(node): version}
	for _, child := range w.children[node] {
		value, err := w.loaders[child/perLayer].Get(ctx, child)
		if err != nil {
			return builtValue{}, err
		}
		for row, n := range value.Oldest {
			oldest[row] = min(n, cmp.Or(oldest[row], n))
		}
	}
	time.Sleep(rand.N(20 * time.Millisecond))
	return builtValue{oldest, now()}, nil
}

func (w *tagsWorkload) read(ctx context.Context, random *rand.Rand) {
	node := nodes - 1 - random.IntN(1+random.IntN(nodes)) // mostly high in the graph
	l := w.loaders[node/perLayer]
	kind, get := tagsGet, l.Get
	if random.IntN(3) == 0 {
		kind, get = tagsStrict, l.Strict().Get
	}
	o := w.call(op{Kind: kind, Key: nodeRow(node)})
	value, err := get(ctx, node)
	o.Items, o.N = value.Oldest, int64(value.At)
	w.end(o, outcome(err, cacheResults))
}

func (w *tagsWorkload) change(ctx context.Context, random *rand.Rand) {
	node := random.IntN(1 + random.IntN(nodes)) // mostly low in the graph
	l := w.loaders[node/perLayer]
	o := w.begin(op{Kind: tagsChange, Key: nodeRow(node)})
	commit := func() { o.N = query[int64](w.db, "Commit", o.Key) }
	var err error
	switch dice := random.IntN(50); {
	case dice == 0:
		commit()
		o.Who, err = "Clear", l.Clear(ctx)
	case dice < 10:
		o.Who, err = "Write", l.Write(ctx, node, func(ctx context.Context) (builtValue, error) {
			commit()
			return w.build(ctx, node, o.N)
		})
	case dice < 30:
		commit()
		o.Who, err = "InvalidateTags", l.InvalidateTags(ctx, nodeTag(node))
	default:
		commit()
		o.Who, err = "Invalidate", l.Invalidate(ctx, node)
	}
	w.end(o, outcome(err, cacheResults))
}

// viewOfRow is a row as one process, or anyProc, was told of its changes.
type viewOfRow struct {
	proc int
	row  string
}

// floors holds the versions that are due in each view.
type floors map[viewOfRow]*floor

func (f floors) of(proc int, row string) *floor {
	view := viewOfRow{proc, row}
	if f[view] == nil {
		f[view] = new(floor)
	}
	return f[view]
}

func checkTags(r *report) {
	const unit = "rows in cached values"
	var (
		own     = r.promise("tags 1: an instance sees nothing built on what it has invalidated", unit)
		strict  = r.promise("tags 2: nor does a Strict read, on any instance", unit)
		follows = r.promise("tags 3: other instances follow within LocalTTL", unit)
		goOn    = r.promise("tags 4: reads of built values go on", "reads")
		due     = floors{}
	)
	for _, c := range r.of(tagsChange) {
		if c.Result == ok {
			due.of(anyProc, c.Key).raise(c.End, c.N)
		}
		if c.Result != unknown {
			due.of(c.Proc, c.Key).raise(c.End, c.N)
		}
	}
	for _, read := range r.of(tagsGet, tagsStrict) {
		goOn.judge(!strings.HasPrefix(read.Result, failed), false, "%v", read)
		for row, version := range read.Items {
			judge := func(promise *tally, proc int, by instant) {
				want := due.of(proc, row).before(by)
				// A right value that was built for this very read puts no cache to the test.
				if version < want || instant(read.N) < read.Start {
					promise.judge(version >= want, false, "version %d of %s was due: %v", want, row, read)
				}
			}
			judge(own, read.Proc, read.Start)
			if read.Kind == tagsStrict {
				judge(strict, anyProc, read.Start)
			} else {
				judge(follows, anyProc, read.Start-localTTL)
			}
		}
	}
}
