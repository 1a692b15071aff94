package fetch

import (
	"context"

	"github.com/shopcache/shopcache/cache/internal/flight"
)

// skipsRedis reports whether a reader waits for the job, and its next step would wait for
// a slow primary. Work that nobody waits for goes on using that primary, and so does a
// peek that may find a stale value, which nothing else can give.
func (f *Fetcher) skipsRedis(j *job) bool {
	peeksInVain := j.purpose == peek && f.cfg.Coder.StaleFor(true) == 0
	if j.purpose != read && !peeksInVain {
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
	if len(failed) > 0 {
		peeking, cancel := f.peekTime(ctx)
		defer cancel()
		f.peek(peeking, requests, failed)
	}
}
