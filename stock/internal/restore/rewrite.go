package restore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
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
	if len(w.keys) >= writesPerCall {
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
	for cursor := uint64(0); ; {
		reply, err := sh.Reads.Do(ctx, command.ScanStep(sh.Keys.State, cursor, sh.Keys.Prefix+"*"))
		if err != nil {
			return err
		}
		page, err := reply.AsScanEntry()
		if err != nil {
			return fault.Unavailable(err)
		}
		for _, key := range page.Elements {
			if key != sh.Keys.State {
				w.add("UNLINK", key)
			}
		}
		cursor = page.Cursor
		if cursor == 0 {
			return w.flush()
		}
	}
}

// write fills a lost shard, and opens it.
func (r *restoration) write(ctx context.Context, sh *shard.Shard, out *rebuilt) error {
	w, k, h := r.writer(ctx, sh), &sh.Keys, r.histories[sh]
	for sku, s := range out.shares[sh] {
		w.add("SET", k.Share(sku), s.String())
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
	for key, request := range h.requests {
		w.add("SET", key, request.value, "PX", record.Digits(request.forgetAt-r.now))
	}
	writeOrders(w, k, h.orders)
	for i, epoch := range r.epochs {
		w.add("HSET", k.Peers, record.Digits(i), record.Digits(epoch))
	}
	if err := w.flush(); err != nil {
		return err
	}

	// The journal's entries travel with the write that opens the shard, which runs once.
	state := record.ShardState{Identity: r.Identity, Status: record.StatusOpen, Epoch: r.epochs[sh.Index]}
	state.Position = max(h.position, state.Epoch)
	keys, args := []string{}, []string{}
	for events := range slices.Chunk(out.events[sh], shard.BatchWeight) {
		state.Events += int64(len(events))
		entry := record.Digits(state.Events) + " " + record.Digits(r.now) + "\n" + strings.Join(events, "\n") + "\n"
		keys = append(keys, k.Journal)
		args = append(args, "XADD", "3", record.Digits(state.Position+1)+"-0", record.FormatVersion, entry)
		state.Position += int64(len(events))
	}
	return w.send(append(keys, k.State), append(args, "SET", "1", state.String()))
}

func writeOrders(w *writer, k *record.Keys, orders map[string]pastOrder) {
	names := slices.SortedFunc(maps.Keys(orders), func(a, b string) int { return cmp.Compare(orders[a].forgetAt, orders[b].forgetAt) })
	for chunk := range slices.Chunk(names, shard.BatchWeight) {
		var endedNames []string
		for _, name := range chunk {
			order := orders[name]
			w.add("SET", k.Order(name), order.raw)
			if order.hold != nil {
				w.add("ZADD", k.Holds, record.Digits(order.hold.Deadline), name)
			} else {
				endedNames = append(endedNames, name)
			}
		}
		if len(endedNames) > 0 {
			w.add("RPUSH", k.Ended, record.Digits(orders[chunk[len(chunk)-1]].forgetAt)+" "+strings.Join(endedNames, " "))
		}
	}
}
