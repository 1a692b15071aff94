package gate

import (
	"github.com/shopcache/shopcache/internal/counter"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/stock/gate/internal/line"
)

// RoomStats has a Room's counts since NewRoom, and the present state.
type RoomStats struct {
	// These count this instance's calls of Enter, by their answer.
	Admitted, Waited, Full, SoldOut, SaleClosed, Failed int64
	// FromMemory counts those that were answered without Redis.
	FromMemory int64
	// Steps counts the scripts that this instance sent to move the line.
	Steps int64
	// RedisErrors counts failed calls to the room's Redis, and StockErrors failed readings of the stock.
	RedisErrors, StockErrors int64

	// Waiting and Inside describe the whole room, as this instance last heard of it.
	// Inside includes those whose turn has come, and who have yet to ask.
	Waiting, Inside int64
}

type roomCounts struct {
	answers [line.SaleClosed + 1]counter.Striped
	failed  counter.Striped
}

// Stats returns a snapshot. It makes no Redis call.
func (r *Room) Stats() RoomStats {
	s, answers := r.line.Stats(), &r.counts.answers
	return RoomStats{
		Admitted: answers[line.Admitted].Load(), Waited: answers[line.Waiting].Load(), Full: answers[line.Full].Load(),
		SoldOut: answers[line.SoldOut].Load(), SaleClosed: answers[line.SaleClosed].Load(), Failed: r.counts.failed.Load(),
		FromMemory: s.Remembered, Steps: s.Steps, RedisErrors: s.RedisErrors, StockErrors: s.StockErrors,
		Waiting: s.Waiting, Inside: s.Placed,
	}
}

func (s RoomStats) describe(r *metrics.Report) {
	r.Counter("asks", "", "Calls of Enter, by answer.").
		By("answer", "admitted", s.Admitted).
		By("answer", "waited", s.Waited).
		By("answer", "full", s.Full).
		By("answer", "sold_out", s.SoldOut).
		By("answer", "sale_closed", s.SaleClosed).
		By("answer", "failed", s.Failed)
	r.Counter("memory_answers", "", "Calls of Enter that were answered without Redis.").Is(s.FromMemory)
	r.Counter("steps", "", "Scripts that this instance sent to move the line.").Is(s.Steps)
	r.Counter("redis_errors", "", "Failed calls to the room's Redis.").Is(s.RedisErrors)
	r.Counter("stock_errors", "", "Failed readings of the stock.").Is(s.StockErrors)
	r.Gauge("waiting", "", "Visitors in line, over all instances.").Is(s.Waiting)
	r.Gauge("inside", "", "Visitors who are admitted or whose turn has come, over all instances.").Is(s.Inside)
}
