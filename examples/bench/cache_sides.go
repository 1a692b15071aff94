package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/viccon/sturdyc"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

// cacheTTL is the lifetime of every entry at every level: longer than a turn.
const cacheTTL = 30 * time.Minute

// cacheSetup is what a row sets alike on all its sides.
type cacheSetup struct {
	codec     codec
	localSize int // entries, or noLocal
}

const noLocal = -1

// A reader is a cache that reads through to a source.
type reader struct {
	read   func(key string, id int) error // checks what it gets
	stats  func() cache.Stats             // on our side only
	filled func() error                   // runs between a fill and its hits; optional
}

// A cacheOpener builds one side's cache, to last for the turn.
type cacheOpener func(*harness.Turn, cacheSetup, *source) (reader, error)

// newLoader returns a Loader of products, on a client of its own.
func newLoader(t *harness.Turn, setup cacheSetup, cfg cache.Config[string, product]) (*cache.Loader[string, product], error) {
	client, err := newRueidis(t)
	if err != nil {
		return nil, err
	}
	return startLoader(t, client, setup.apply(cfg))
}

func (setup cacheSetup) apply(cfg cache.Config[string, product]) cache.Config[string, product] {
	cfg.Codec, cfg.LocalSize = setup.codec.ours, setup.localSize
	cfg.TTL, cfg.RedisTimeout = cacheTTL, patience
	if setup.localSize != noLocal {
		cfg.LocalTTL = cacheTTL
	}
	return cfg
}

// startLoader returns a Loader that lasts for the turn, once its subscription is up.
func startLoader[V any](t *harness.Turn, client rueidis.Client, cfg cache.Config[string, V]) (*cache.Loader[string, V], error) {
	cfg.Name = cmp.Or(cfg.Name, "bench")
	loader, err := cache.New(client, cfg)
	if err != nil {
		return nil, err
	}
	t.Cleanup(loader.Close)
	return loader, waitUntil("the Loader subscribed", func() (bool, error) { return loader.Stats().Subscribed, nil })
}

func loaderReader(loader *cache.Loader[string, product]) reader {
	return reader{stats: loader.Stats, read: func(key string, id int) error {
		p, err := loader.Get(context.Background(), key)
		return p.check(id, err)
	}}
}

func openShopcache(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	return openLoader(t, setup, cache.Config[string, product]{Load: src.load})
}

// openShared makes no copies, like a Loader of values that hold no references.
func openShared(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	return openLoader(t, setup, cache.Config[string, product]{Load: src.load, SharedValues: true})
}

func openLoader(t *harness.Turn, setup cacheSetup, cfg cache.Config[string, product]) (reader, error) {
	loader, err := newLoader(t, setup, cfg)
	if err != nil {
		return reader{}, err
	}
	return loaderReader(loader), nil
}

// openOtter is the floor for a local hit: a lookup with expiry, and no statistics.
func openOtter(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	local, err := otter.New(&otter.Options[string, product]{
		MaximumSize:      setup.localSize,
		ExpiryCalculator: otter.ExpiryWriting[string, product](cacheTTL),
	})
	if err != nil {
		return reader{}, err
	}
	closeWithTurn(t, func() { local.StopAllGoroutines() })
	return reader{read: func(key string, id int) (err error) {
		p, ok := local.GetIfPresent(key)
		if !ok {
			p, err = src.load(context.Background(), key)
			local.Set(key, p)
		}
		return p.check(id, err)
	}}, nil
}

// newSturdyc uses the settings of sturdyc's README, without the sweeper, which cannot be stopped.
func newSturdyc[V any](size int, options ...sturdyc.Option) *sturdyc.Client[V] {
	const shards, evictionPercentage = 10, 10
	return sturdyc.New[V](size, shards, cacheTTL, evictionPercentage, append(options, sturdyc.WithNoContinuousEvictions())...)
}

// openSturdyc reads with Get, which is faster than GetOrFetch.
func openSturdyc(_ *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	local := newSturdyc[product](setup.localSize)
	return reader{read: func(key string, id int) (err error) {
		p, ok := local.Get(key)
		if !ok {
			p, err = src.load(context.Background(), key)
			local.Set(key, p)
		}
		return p.check(id, err)
	}}, nil
}

func openGoRedisCache(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	return goRedisCacheReader(newGoRedis(t, cacheGoroutines), setup, src), nil
}

// openPipelinedGoRedisCache puts go-redis/cache on go-redis's experimental
// automatic pipelining, which batches concurrent commands as rueidis does.
func openPipelinedGoRedisCache(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	pipeliner, err := newGoRedis(t, cacheGoroutines).AutoPipeline()
	if err != nil {
		return reader{}, err
	}
	return goRedisCacheReader(pipeliner, setup, src), nil
}

// goRedisCacheReader reads with Once. Passing the codec replaces the package's
// own msgpack, which also compresses.
func goRedisCacheReader(client redis.Cmdable, setup cacheSetup, src *source) reader {
	options := &rediscache.Options{Redis: client, Marshal: setup.codec.marshal, Unmarshal: setup.codec.unmarshal}
	if setup.localSize != noLocal {
		options.LocalCache = rediscache.NewTinyLFU(setup.localSize, cacheTTL)
	}
	peer := rediscache.New(options)
	load := func(item *rediscache.Item) (any, error) {
		p, err := src.load(item.Context(), item.Key)
		return &p, err
	}
	return reader{read: func(key string, id int) error {
		var p product
		err := peer.Once(&rediscache.Item{Ctx: context.Background(), Key: key, Value: &p, TTL: cacheTTL, Do: load})
		return p.check(id, err)
	}}
}

// openRueidisaside has a local level whatever the setup says: it is built on
// rueidis's client-side cache, which is sized in bytes and left at its default.
func openRueidisaside(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	client, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: rueidisOption(t.Addr())})
	if err != nil {
		return reader{}, err
	}
	closeWithTurn(t, client.Close)
	peer := rueidisaside.NewTypedCacheAsideClient(client,
		func(p *product) (string, error) {
			data, err := setup.codec.marshal(p)
			return rueidis.BinaryString(data), err
		},
		func(data string) (*product, error) {
			p := new(product)
			return p, setup.codec.unmarshal([]byte(data), p)
		})
	load := func(ctx context.Context, key string) (*product, error) {
		p, err := src.load(ctx, key)
		return &p, err
	}
	return reader{read: func(key string, id int) error {
		p, err := peer.Get(context.Background(), cacheTTL, key, load)
		return p.check(id, err)
	}}, nil
}

// openRawGet fetches the encoded product through rueidis and does not decode it.
func openRawGet(t *harness.Turn, setup cacheSetup, src *source) (reader, error) {
	client, err := newRueidis(t)
	if err != nil {
		return reader{}, err
	}
	ctx := context.Background()
	sizes := make([]int, catalogSize)
	fill := func(key string, id int) error {
		p, loadErr := src.load(ctx, key)
		data, err := setup.codec.marshal(&p)
		if err := errors.Join(loadErr, err); err != nil {
			return err
		}
		sizes[id] = len(data)
		return client.Do(ctx, client.B().Set().Key(key).Value(rueidis.BinaryString(data)).Px(cacheTTL).Build()).Error()
	}
	return reader{read: func(key string, id int) error {
		data, err := client.Do(ctx, client.B().Get().Key(key).Build()).ToString()
		if rueidis.IsRedisNil(err) {
			return fill(key, id)
		}
		if err != nil {
			return err
		}
		return expect("bytes", int64(len(data)), sizes[id])
	}}, nil
}
