package main

import (
	"context"
	"time"

	rediscache "github.com/go-redis/cache/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/viccon/sturdyc"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/bench/harness"
)

// An instance is one process's cache of strings, with a Redis client of its own.
type instance struct {
	get        func(ctx context.Context, key string) (string, error)
	invalidate func(ctx context.Context, key string) error
}

// A site is what the instances of an experiment share.
type site struct {
	addr         string
	load         func(ctx context.Context, key string) (string, error)
	redisTimeout time.Duration // ours; zero is the default
}

type instanceOpener func(*harness.Turn, site) (instance, error)

var behaviourSides = []struct {
	name string
	open instanceOpener
}{
	{"shopcache", shopcacheInstance},
	{"go-redis/cache", goRedisCacheInstance(true)},
	{"go-redis/cache, no local level", goRedisCacheInstance(false)},
	{"rueidisaside", rueidisasideInstance},
	{"sturdyc with Redis", sturdycInstance},
}

func shopcacheInstance(t *harness.Turn, s site) (instance, error) {
	client, err := connect(t, rueidisOption(s.addr))
	if err != nil {
		return instance{}, err
	}
	loader, err := startLoader(t, client, cache.Config[string, string]{Load: s.load, RedisTimeout: s.redisTimeout})
	if err != nil {
		return instance{}, err
	}
	return instance{loader.Get, func(ctx context.Context, key string) error { return loader.Invalidate(ctx, key) }}, nil
}

func defaultGoRedis(t *harness.Turn, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(client.Close)
	return client
}

// goRedisCacheInstance reads with Once. Its local level is that of the README.
func goRedisCacheInstance(local bool) instanceOpener {
	return func(t *harness.Turn, s site) (instance, error) {
		options := &rediscache.Options{Redis: defaultGoRedis(t, s.addr)}
		if local {
			options.LocalCache = rediscache.NewTinyLFU(1000, time.Minute)
		}
		peer := rediscache.New(options)
		load := func(item *rediscache.Item) (any, error) { return s.load(item.Context(), item.Key) }
		get := func(ctx context.Context, key string) (value string, err error) {
			err = peer.Once(&rediscache.Item{Ctx: ctx, Key: key, Value: &value, TTL: cacheTTL, Do: load})
			return value, err
		}
		return instance{get, peer.Delete}, nil
	}
}

func rueidisasideInstance(t *harness.Turn, s site) (instance, error) {
	peer, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: rueidisOption(s.addr)})
	if err != nil {
		return instance{}, err
	}
	closeWithTurn(t, peer.Close)
	get := func(ctx context.Context, key string) (string, error) { return peer.Get(ctx, cacheTTL, key, s.load) }
	return instance{get, peer.Del}, nil
}

// sturdycInstance has Redis as its distributed storage. sturdyc's Delete reaches
// only its own memory, so an invalidation deletes the key from Redis first.
func sturdycInstance(t *harness.Turn, s site) (instance, error) {
	client := defaultGoRedis(t, s.addr)
	peer := newSturdyc[string](defaultLocal, sturdyc.WithDistributedStorage(redisStorage{client}))
	get := func(ctx context.Context, key string) (string, error) {
		return peer.GetOrFetch(ctx, key, func(ctx context.Context) (string, error) { return s.load(ctx, key) })
	}
	invalidate := func(ctx context.Context, key string) error {
		defer peer.Delete(key)
		return client.Del(ctx, key).Err()
	}
	return instance{get, invalidate}, nil
}

// redisStorage is a sturdyc.DistributedStorage, which has no way to report an error.
type redisStorage struct{ client *redis.Client }

func (r redisStorage) Get(ctx context.Context, key string) ([]byte, bool) {
	value, err := r.client.Get(ctx, key).Bytes()
	return value, err == nil
}

func (r redisStorage) Set(ctx context.Context, key string, value []byte) {
	r.client.Set(ctx, key, value, cacheTTL)
}

func (r redisStorage) GetBatch(ctx context.Context, keys []string) map[string][]byte {
	found := map[string][]byte{}
	for _, key := range keys {
		if value, ok := r.Get(ctx, key); ok {
			found[key] = value
		}
	}
	return found
}

func (r redisStorage) SetBatch(ctx context.Context, records map[string][]byte) {
	for key, value := range records {
		r.Set(ctx, key, value)
	}
}
