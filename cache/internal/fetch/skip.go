package fetch

// skipsRedis reports whether a reader waits for the job, and its next step would wait for
// a slow primary. Work that nobody waits for goes on using that primary.
func (f *Fetcher) skipsRedis(j *job) bool {
	if j.purpose != read {
		return false
	}
	redis := f.cfg.Redis
	if redis.Slow(redis.Log.Key()) && (!f.trustsMirror(j) || redis.Log.Current() == nil) {
		return true
	}
	return redis.Slow(j.ID) && (j.next != readAnywhere || !f.replicaMayDo(j))
}
