package bloom

import "github.com/shopcache/shopcache/internal/metrics"

func (s Stats) describe(r *metrics.Report) {
	r.Counter("refusals", "", "Keys that the filter called absent.").Is(s.Refused)
	r.Counter("adds", "", "Keys given to Add.").Is(s.Added)
	r.Gauge("pending_adds", "", "Keys whose Add is being retried.").Is(s.PendingAdds)
	r.Counter("rebuilds", "", "Rebuilds that this instance finished.").Is(s.Rebuilds)
	r.Counter("rebuild_errors", "", "Scheduled rebuilds that failed.").Is(s.RebuildErrors)
	r.Counter("downloads", "", "Times that the filter was read from Redis.").Is(s.Downloads)
	r.Safety(s.LostWrites, s.RollCalls, s.ReplicaTimeouts)
	r.Gauge("ready", "", "1 while the filter is able to say absent.").IsTrue(s.Ready)
	r.Gauge("size", "By", "Memory that the filter takes.").Is(s.Bytes)
	r.Gauge("fill", "", "The share of bits that are set; about 0.5 at capacity.").IsFloat(s.Fill)
	r.Gauge("keys", "", "Distinct keys in the filter, estimated.").Is(s.Keys)
	r.Gauge("false_positive_rate", "", "The share of absent keys that get maybe, estimated.").IsFloat(s.FalsePositiveRate)
}
