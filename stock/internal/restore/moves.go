package restore

import "github.com/shopcache/shopcache/stock/internal/record"

// pastMove is the latest step of a move on one shard.
type pastMove struct {
	record.Move
	step     record.Kind
	position int64
}

// keepMove takes the steps of a move in any order.
func (h *history) keepMove(e *record.Entry) {
	field := e.Move.Field(e.Kind)
	if e.Position > h.moves[field].position {
		h.moves[field] = pastMove{e.Move, e.Kind, e.Position}
	}
}

func writeMoves(w *writer, k *record.Keys, moves map[string]pastMove) {
	for field, m := range moves {
		w.add("HSET", k.Moves(), field, m.After(m.step, m.position))
		if m.step == record.KindSent {
			w.add("ZADD", k.Transit(), "0", m.String())
		}
	}
}
