package hotkey

import "github.com/shopcache/shopcache/internal/metrics"

func (s Stats) describe(r *metrics.Report) {
	r.Gauge("hot_keys", "", "Keys that are hot.").Is(s.Hot)
	r.Counter("turned_hot", "", "Times that a key turned hot.").Is(s.TurnedHot)
	r.Counter("too_long", "", "Hits that were not counted, for their key's length.").Is(s.TooLong)
	r.Gauge("shared", "", "1 while the counts include the other instances'.").IsTrue(s.Shared)
	r.Counter("redis_errors", "", "Slices for which they did not.").Is(s.RedisErrors)
}
