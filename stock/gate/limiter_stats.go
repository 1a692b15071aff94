package gate

import "github.com/shopcache/shopcache/internal/metrics"

// LimiterStats is a snapshot of one Limiter.
type LimiterStats struct {
	Allowed, Limited, Blocked int64 // calls of Allow, by their answer

	Alone       int64 // of Allowed, those that this instance admitted without Redis
	Forgotten   int64 // budgets that Redis dropped to stay within MaxCallers
	Blocks      int64 // callers that are blocked now, by any instance
	RedisErrors int64 // commands that failed

	LostWrites      int64 // times that Redis was found to have lost this instance's blocks
	RollCalls       int64 // pauses of Block and Unblock after a failover, a restart or a wipe
	ReplicaTimeouts int64 // batches of blocks that did not reach the replicas in time
}

// Stats returns the counts since NewLimiter, and the present state.
func (l *Limiter) Stats() LimiterStats {
	list := l.blocks.Stats()
	return LimiterStats{
		Allowed: l.allowed.Load(), Limited: l.limited.Load(), Blocked: l.blocked.Load(),
		Alone: l.budgets.Alone(), Forgotten: l.budgets.Forgotten(), Blocks: list.Blocked,
		RedisErrors: l.pipe.Failures() + list.RedisErrors,
		LostWrites:  list.Losses, RollCalls: list.Calls, ReplicaTimeouts: list.Shortfalls,
	}
}

func (s LimiterStats) describe(r *metrics.Report) {
	r.Counter("calls", "", "Calls of Allow, by their answer.").
		By("answer", "allowed", s.Allowed).By("answer", "limited", s.Limited).By("answer", "blocked", s.Blocked)
	r.Counter("alone", "", "Calls that this instance admitted without Redis.").Is(s.Alone)
	r.Counter("forgotten", "", "Budgets that Redis dropped to stay within MaxCallers.").Is(s.Forgotten)
	r.Counter("redis_errors", "", "Redis commands that failed.").Is(s.RedisErrors)
	r.Gauge("blocks", "", "Callers that are blocked.").Is(s.Blocks)
	r.Safety(s.LostWrites, s.RollCalls, s.ReplicaTimeouts)
}
