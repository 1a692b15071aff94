package restore

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/stock/internal/loss"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// writesPerCall bounds one script of a restore.
const writesPerCall = 500

// writer sends a restore's commands to one shard. After an error it does nothing.
type writer struct {
	send       func(keys, args []string) error
	keys, args []string
	err        error
	together   bool // the commands go as one script, however many they are
}

func (r *restoration) writer(ctx context.Context, sh *shard.Shard) *writer {
	return &writer{send: func(keys, args []string) error {
		reply, err := sh.Writes.Do(ctx, shard.RestoreWriteScript.Call(
			append([]string{sh.Keys.State}, keys...), append([]string{r.states[sh.Index]}, args...)...))
		if wrote, _ := reply.AsInt64(); err == nil && wrote != 1 {
			return errOvertaken
		}
		return err
	}}
}

func (w *writer) add(name, key string, args ...string) {
	if len(w.keys) >= writesPerCall && !w.together {
		_ = w.flush() // the error stays in w
	}
	w.keys = append(w.keys, key)
	w.args = append(w.args, name, record.Digits(len(args)))
	w.args = append(w.args, args...)
}

func (w *writer) flush() error {
	if w.err == nil && len(w.keys) > 0 {
		w.err = w.send(w.keys, w.args)
	}
	w.keys, w.args = nil, nil
	return w.err
}

// purge removes what is left on a lost shard, of its past or of a restore that was cut short.
func (r *restoration) purge(ctx context.Context, sh *shard.Shard) error {
	w := r.writer(ctx, sh)
	w.add("UNLINK", loss.Of(sh).State) // from here on, Reopen finds nothing to keep
	err := sh.Reads.Scan(ctx, sh.Keys.State, sh.Keys.Prefix+"*", func(keys []string) error {
		for _, key := range keys {
			if key != sh.Keys.State && key != sh.Keys.Prefix+roll.KeyName {
				w.add("UNLINK", key)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return w.flush()
}

// write fills a lost shard, and opens it.
func (r *restoration) write(ctx context.Context, sh *shard.Shard, out *rebuilt) error {
	w, k, h := r.writer(ctx, sh), &sh.Keys, r.histories[sh]
	r.writeShares(w, sh, out)
	for key, request := range h.requests {
		w.add("SET", key, request.value())
		w.add("ZADD", k.Expiring, record.Digits(request.forgetAt), k.Suffix(key))
	}
	writeMoves(w, k, h.moves)

	// The kept events go back into the journal under their own IDs, so a consumer
	// that has had one already knows it again.
	j := journalWriter{writer: w, key: k.Journal}
	for e, err := range loss.Of(sh).Kept(ctx) {
		if err != nil {
			return err
		}
		if _, left := slices.BinarySearch(h.leftOut, e.Position); !left {
			j.add(e.Position, e.At.UnixMilli(), lineOf(&e))
			h.pointAt(&e, j.first)
		}
	}
	j.flush()
	writeOrders(w, k, h.orders)
	return r.open(w, sh, record.ShardState{Identity: r.Identity, Position: h.position, Events: j.events}, slices.Concat(h.sales, out.events[sh]))
}

// pointAt gives an order the position of the journal entry that has its last event, so that a
// repeat can recall it. The event's own record lacks that, or names the change before it.
func (h *history) pointAt(e *record.Entry, entry int64) {
	order, known := h.orders[e.Subject]
	if known && order.raw == e.RawOrder && entry != e.Order.Position {
		order.raw = e.Order.String() + " at=" + record.Digits(entry)
		h.orders[e.Subject] = order
	}
}

func (r *restoration) writeShares(w *writer, sh *shard.Shard, out *rebuilt) {
	k, h := &sh.Keys, r.histories[sh]
	for sku, s := range out.shares[sh] {
		w.add("SET", k.Share(sku), s.String())
		if !s.Present() {
			continue
		}
		role := record.RoleCopy
		if r.ShardFor(sku) == sh {
			role = record.RoleOwner
		}
		w.add("ZADD", k.Catalog, "0", role+sku)
		if role == record.RoleOwner && s.DeleteAt != 0 {
			w.add("ZADD", k.Doomed, record.Digits(s.DeleteAt), sku)
		}
		for buyer, units := range h.skus[sku].bought {
			w.add("HSET", k.Buyers(sku), buyer, record.Digits(units))
		}
	}
}

// open ends a shard's writes. The last one journals new events, removes what was
// kept beside the shard, and gives it its state, all at once.
func (r *restoration) open(w *writer, sh *shard.Shard, state record.ShardState, events []string) error {
	for i, epoch := range r.epochs {
		w.add("HSET", sh.Keys.Peers, record.Digits(i), record.Digits(epoch))
	}
	if err := w.flush(); err != nil {
		return err
	}

	w.together = true
	state.Status, state.Epoch = record.StatusOpen, r.epochs[sh.Index]
	state.Position = max(state.Position, state.Epoch)
	j := journalWriter{writer: w, key: sh.Keys.Journal, events: state.Events}
	for _, line := range events {
		state.Position++
		j.add(state.Position, r.now, line)
	}
	j.flush()
	state.Events = j.events
	remains := loss.Of(sh)
	for _, key := range []string{remains.State, remains.Events, remains.Doubts} {
		w.add("UNLINK", key)
	}
	w.add("SET", sh.Keys.State, state.String())
	return w.flush()
}

func writeOrders(w *writer, k *record.Keys, orders map[string]pastOrder) {
	type endedOrder struct {
		name, raw string
		forgetAt  int64
	}
	ended := make([]endedOrder, 0, len(orders))
	for name, order := range orders {
		if order.hold == nil {
			ended = append(ended, endedOrder{name, order.raw, order.forgetAt})
			continue
		}
		w.add("SET", k.Order(name), order.raw)
		w.add("ZADD", k.Holds, record.Digits(order.hold.Listed()), name)
	}

	slices.SortFunc(ended, func(a, b endedOrder) int { return cmp.Compare(a.forgetAt, b.forgetAt) })
	for chunk := range slices.Chunk(ended, shard.BatchWeight) {
		entry := []string{record.Digits(chunk[len(chunk)-1].forgetAt)}
		for _, order := range chunk {
			w.add("SET", k.Order(order.name), order.raw)
			entry = append(entry, order.name)
		}
		w.add("RPUSH", k.Ended, strings.Join(entry, " "))
	}
}
