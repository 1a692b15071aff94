package stock

import "github.com/shopcache/shopcache/internal/metrics"

func (s Stats) describe(r *metrics.Report) {
	r.Counter("orders", "", "Calls of Deduct and Reserve, by outcome.").
		By("outcome", "accepted", s.Accepted).
		By("outcome", "replayed", s.Replayed).
		By("outcome", "refused", s.Refused).
		By("outcome", "unknown", s.Unknown).
		By("outcome", "failed", s.Failed)
	r.Counter("order_changes", "", "Changes to accepted orders, by kind.").
		By("change", "amended", s.Amended).
		By("change", "confirmed", s.Confirmed).
		By("change", "cancelled", s.Cancelled).
		By("change", "expired", s.Expired).
		By("change", "returned", s.Returned)
	r.Counter("merged_orders", "", "Orders that shared the trip of an identical one.").Is(s.Merged)
	r.Counter("batches", "", "Round trips that carried calls on orders.").Is(s.Batches)
	r.Counter("fetches", "", "Searches of all shards for units.").Is(s.Fetches)

	r.Counter("events", "", "Journal events that this instance relayed, by result.").
		By("result", "relayed", s.Relayed).
		By("result", "dead_letter", s.DeadLettered)
	r.Counter("relay_errors", "", "Batches of events that failed, and will come again.").Is(s.RelayErrors)
	r.Gauge("backlog", "", "Events of the whole store that some consumer has yet to get.").Is(s.Backlog)
	r.Counter("reconciliations", "", "Reconciliations that ran to their end.").Is(s.Reconciliations)
	r.Gauge("differences", "", "SKUs that differed in this instance's last reconciliation.").Is(s.Differences)
	r.Safety(s.LostWrites, s.RollCalls, s.ReplicaTimeouts)
	r.Counter("handed_back", "", "Events that Redis lost and this instance stored again, for Restore.").Is(s.HandedBack)
	r.Gauge("shards", "", "Shards of the store.").Is(s.Shards)
	r.Gauge("lost_shards", "", "Shards that refuse their buyers after a loss, until they are restored or reopened.").Is(s.LostShards)
}
