package cache

import (
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/invalidation"
)

// DescribeStats lets a test report figures of its own choice.
var DescribeStats = Stats.describe

// EntryWith returns an entry as a Loader with that codec stores it. A nil codec is the default.
func EntryWith[V any](codec Codec[V], freshUntil int64, compression, body string) string {
	if codec == nil {
		codec = jsonCodec[V]{}
	}
	return entry.Fill{Kind: entry.KindValue, Encoding: encodingOf(0, codec), Compression: compression, Body: []byte(body)}.Text(freshUntil)
}

// Enrolled reports whether a Loader has joined the roll of every primary. Each
// joining makes it read the log again, and repeat the calls that were on their way.
func Enrolled[K comparable, V any](l *Loader[K, V]) bool {
	redis := l.instance.redis
	return redis.Openings() >= uint64(len(redis.Link().View().Servers))
}

// NewStranger returns an Invalidator that acts as if it ran in another process: the
// other instances learn of its invalidations only through Redis.
func NewStranger(client rueidis.Client, name string) *Invalidator {
	in := newInstance(client, InvalidatorConfig{Name: name, RedisTimeout: time.Minute})
	in.redis.Log.KeepApart()
	in.bus.Start(invalidation.Nobody{})
	in.redis.Enrol(in.svc)
	return &Invalidator{name: name, instance: in}
}

// Picks returns whether a local hit at a given time is among that share.
func Picks(share float64) func(time.Duration) bool { return newLottery(share).picks }
