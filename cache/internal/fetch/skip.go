package fetch

import (
	"context"

	"github.com/shopcache/shopcache/cache/internal/flight"
)

// skipsRedis reports whether a reader waits for the job, and its next step would wait for
// a slow primary. Work that nobody waits for goes on using that primary, and so does a
// peek for what nothing else can give: a stale value, or a row that the source has failed.
func (f *Fetcher) skipsRedis(j *job) bool {
	if j.patient || j.purpose != read && j.purpose != peek {
		return false
	}
	redis := f.cfg.Redis
	if redis.Slow(redis.Log.Key()) && (!f.trustsMirror(j) || redis.Log.Current() == nil) {
		return true
	}
	return redis.Slow(j.ID) && (j.next != readAnywhere || !f.replicaMayDo(j))
}

// askAfterAll asks a slow Redis for the keys that the source has failed. A slow answer,
// fresh or as stale as the config allows, is better than an error.
func (f *Fetcher) askAfterAll(ctx context.Context, requests []Request, who reader) {
	if who.mode == flight.Strict {
		return
	}
	redis := f.cfg.Redis
	var failed []int
	for i := range requests {
		r := &requests[i]
		if r.Outcome != nil && r.Outcome.Err != nil && (redis.Slow(r.ID) || redis.Slow(redis.Log.Key())) {
			failed = append(failed, i)
		}
	}
	if len(failed) == 0 {
		return
	}
	peeking, cancel := f.peekTime(ctx, who)
	defer cancel()
	f.peek(peeking, requests, failed, true)
}
