package order

import (
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Again returns what the call behind an event does to an order that has gone on without it.
//
// A sale stands, unless the order has been cancelled since. A Return or a Cancel does what it
// would do if it were sent now. Any other change gives way, since later calls have built on the hold as it was.
func Again(home *shard.Shard, e *record.Entry, order record.Order, now int64) []*record.Step {
	in := intent{retention: home.Config.Retention.Milliseconds()}
	switch {
	case e.Kind == record.KindSold, e.Kind == record.KindConfirmed:
		if order.State != record.OrderHeld && order.State != record.OrderExpired {
			return nil
		}
		return Verdict{Pinned: Pinned{Name: e.Subject, Hold: e.Order}, State: record.Sold}.Steps(home, order, now)
	case order.State == "", order.Pin != "": // the database decides on a pinned hold
		return nil
	case e.Kind == record.KindReturned:
		in.verb, in.requestID, in.lines, in.restock = verbReturn, record.Escape(e.RequestID), e.RawLines, e.Word == record.WordRestocked
	case e.Kind == record.KindCancelled:
		in.verb = verbCancel
	default:
		return nil
	}
	return in.Decide(shard.Stored{Order: order, Now: now}).Steps()
}
