package restore

import "github.com/shopcache/shopcache/stock/internal/record"

// pastMove is the latest step of a move on one shard.
type pastMove struct {
	record.Move
	step     record.Kind
	position int64
	moved    int64 // the position of the step that moved the units, which a repeat recalls
}

// keepMove takes the steps of a move in any order.
func (h *history) keepMove(e *record.Entry) {
	field := e.Move.Field(e.Kind)
	m := h.moves[field]
	if e.Position > m.position {
		m.Move, m.step, m.position = e.Move, e.Kind, e.Position
	}
	if e.Kind != record.KindDelivered {
		m.moved = max(m.moved, e.Position)
	}
	h.moves[field] = m
}

func writeMoves(w *writer, k *record.Keys, moves map[string]pastMove) {
	for field, m := range moves {
		w.add("HSET", k.Moves(), field, m.After(m.step, m.moved))
		if m.step == record.KindSent {
			w.add("ZADD", k.Transit(), "0", m.String())
		}
	}
}
