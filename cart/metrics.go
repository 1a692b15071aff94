package cart

import "github.com/shopcache/shopcache/internal/metrics"

func (s Stats) describe(r *metrics.Report) {
	r.Counter("reads", "", "Calls of Get.").Is(s.Reads)
	r.Counter("updates", "", "Calls of Update, by outcome.").
		By("outcome", "applied", s.Updates).
		By("outcome", "refused", s.Refused)
	r.Counter("merges", "", "Merges that moved lines.").Is(s.Merges)
	r.Counter("unreadable", "", "Times that a stored cart could not be read.").Is(s.Unreadable)
	r.Counter("restores", "", "Carts read back from the database.").Is(s.Restored)
	r.Counter("load_errors", "", "Restores that failed.").Is(s.LoadErrors)
	r.Counter("saves", "", "Carts that the database took.").Is(s.Saved)
	r.Counter("save_errors", "", "Calls of Save that failed.").Is(s.SaveErrors)
	r.Gauge("backlog", "", "Carts of all instances that wait to be saved.").Is(s.Backlog)
	r.Safety(s.LostWrites, s.RollCalls, s.ReplicaTimeouts)
}
