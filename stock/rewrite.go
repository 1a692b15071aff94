package stock

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/redis/command"
)

// writesPerCall bounds one script of a restore.
const writesPerCall = 500

// writer sends a restore's commands to one shard. After an error it does nothing.
type writer struct {
	send       func(keys, args []string) error
	keys, args []string
	err        error
}

func (r *restoration) writer(ctx context.Context, sh *shard) *writer {
	return &writer{send: func(keys, args []string) error {
		reply, err := sh.writes.do(ctx, restoreWriteScript.Call(
			append([]string{sh.keys.state}, keys...), append([]string{r.states[sh.index]}, args...)...))
		if wrote, _ := reply.AsInt64(); err == nil && wrote != 1 {
			return errOvertaken
		}
		return err
	}}
}

func (w *writer) add(name, key string, args ...string) {
	if len(w.keys) >= writesPerCall {
		_ = w.flush() // the error stays in w
	}
	w.keys, w.args = append(w.keys, key), append(append(w.args, name, digits(len(args))), args...)
}

func (w *writer) flush() error {
	if w.err == nil && len(w.keys) > 0 {
		w.err = w.send(w.keys, w.args)
	}
	w.keys, w.args = nil, nil
	return w.err
}

// purge removes what is left on a lost shard, of its past or of a restore that was cut short.
func (r *restoration) purge(ctx context.Context, sh *shard) error {
	w := r.writer(ctx, sh)
	for cursor := uint64(0); ; {
		reply, err := sh.reads.do(ctx, command.ScanStep(sh.keys.state, cursor, sh.keys.prefix+"*"))
		if err != nil {
			return err
		}
		page, err := reply.AsScanEntry()
		if err != nil {
			return unavailable(err)
		}
		for _, key := range page.Elements {
			if key != sh.keys.state {
				w.add("UNLINK", key)
			}
		}
		if cursor = page.Cursor; cursor == 0 {
			return w.flush()
		}
	}
}

// write fills a lost shard, and opens it.
func (r *restoration) write(ctx context.Context, sh *shard, out *rebuilt) error {
	w, k, h := r.writer(ctx, sh), &sh.keys, r.histories[sh]
	for sku, s := range out.shares[sh] {
		w.add("SET", k.share(sku), s.String())
		role := roleCopy
		if r.shardFor(sku) == sh {
			role = roleOrigin
		}
		w.add("ZADD", k.catalog, "0", role+sku)
		if role == roleOrigin && s.deleteAt != 0 {
			w.add("ZADD", k.doomed, digits(s.deleteAt), sku)
		}
		for buyer, units := range h.skus[sku].bought {
			w.add("HSET", k.buyers(sku), buyer, digits(units))
		}
	}
	for key, request := range h.requests {
		w.add("SET", key, request.value, "PX", digits(request.forgetAt-r.now))
	}
	writeOrders(w, k, h.orders)
	for i, incarnation := range r.incarnations {
		w.add("HSET", k.peers, digits(i), digits(incarnation))
	}
	if err := w.flush(); err != nil {
		return err
	}

	// The journal's entries travel with the write that opens the shard, which runs once.
	state := shardState{identity: r.identity, status: statusOpen, incarnation: r.incarnations[sh.index]}
	state.position = max(h.position, state.incarnation)
	keys, args := []string{}, []string{}
	for events := range slices.Chunk(out.events[sh], batchWeight) {
		state.events += int64(len(events))
		entry := digits(state.events) + " " + digits(r.now) + "\n" + strings.Join(events, "\n") + "\n"
		keys, args = append(keys, k.journal), append(args, "XADD", "3", digits(state.position+1)+"-0", formatVersion, entry)
		state.position += int64(len(events))
	}
	return w.send(append(keys, k.state), append(args, "SET", "1", state.String()))
}

func writeOrders(w *writer, k *shardKeys, orders map[string]pastOrder) {
	names := slices.SortedFunc(maps.Keys(orders), func(a, b string) int { return cmp.Compare(orders[a].forgetAt, orders[b].forgetAt) })
	for chunk := range slices.Chunk(names, batchWeight) {
		var endedNames []string
		for _, name := range chunk {
			order := orders[name]
			w.add("SET", k.order(name), order.raw)
			if order.hold != nil {
				w.add("ZADD", k.holds, digits(order.hold.deadline), name)
			} else {
				endedNames = append(endedNames, name)
			}
		}
		if len(endedNames) > 0 {
			w.add("RPUSH", k.ended, digits(orders[chunk[len(chunk)-1]].forgetAt)+" "+strings.Join(endedNames, " "))
		}
	}
}
