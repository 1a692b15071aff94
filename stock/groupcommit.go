package stock

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
)

// The verbs of lua/orders_open.lua.
const (
	verbDeduct  = "deduct"
	verbReserve = "reserve"
	verbConfirm = "confirm"
	verbCancel  = "cancel"
	verbExtend  = "extend"
	verbReturn  = "return"
	verbLookup  = "lookup"
	verbExpire  = "expire"
)

// shape is a call without its order. In a flash sale most calls share one.
type shape struct {
	verb    string
	number  int64  // a hold's milliseconds, or 1 to restock a return
	lines   string // "-" for none
	request string // the name of a return
}

// note is something that a call brings to a share: see apply_note in lua/share.lua.
type note struct{ sku, text string }

// orderCall is one call on one order. It does not change once it is queued.
type orderCall struct {
	key   string
	shape shape
	skus  []Line // whose shares the script may touch
	notes []note
}

// submit sends a call with its shard's next batch. A call that turns out to need
// the SKUs of the stored order is sent again with them.
func (sh *shard) submit(ctx context.Context, call *orderCall) (reply, error) {
	for attempt := call; ; {
		if err := ended(ctx); err != nil {
			return reply{}, err
		}
		message, err := await(ctx, sh.orders.Add(attempt, max(len(attempt.skus), 1)+len(attempt.notes)/4))
		if err != nil {
			return reply{}, err
		}
		r, err := parseReply(message)
		if err != nil || r.word != replyDeclare {
			return r, err
		}
		attempt = &orderCall{key: call.key, shape: call.shape, skus: slices.Concat(call.skus, r.order.lines)}
	}
}

// runOrders runs a batch as one script.
func (sh *shard) runOrders(ctx context.Context, calls []*orderCall) ([]rueidis.RedisMessage, error) {
	s := sh.store
	s.counters.batches.Add(1)
	replies, err := command.SendReplicated(ctx, s.client, s.cfg.MinReplicas, sh.encode(calls))[0].ToArray()
	if err == nil && len(replies) != len(calls) {
		err = fmt.Errorf("%d replies to %d calls", len(replies), len(calls))
	}
	return replies, err
}

// numbering gives each distinct value an index, in order of appearance.
type numbering[T comparable] struct {
	values  []T
	indexes map[T]int // only from the second value on
}

func (n *numbering[T]) index(value T) int {
	switch {
	case len(n.values) == 0:
	case n.values[0] == value:
		return 0
	default:
		if i, ok := n.indexes[value]; ok {
			return i
		}
		if n.indexes == nil {
			n.indexes = map[T]int{}
		}
		n.indexes[value] = len(n.values)
	}
	n.values = append(n.values, value)
	return len(n.values) - 1
}

// encode lays a batch out as lua/orders_open.lua describes.
func (sh *shard) encode(calls []*orderCall) command.Command {
	type keyedShape struct {
		shape
		requestKey string
	}
	var (
		skus    numbering[string]
		shapes  numbering[keyedShape]
		notes   numbering[note]
		extras  numbering[string]
		numbers = make([]byte, len(calls))
		k       = &sh.keys
	)
	for i, call := range calls {
		keyed := keyedShape{shape: call.shape}
		if call.shape.request != "" {
			keyed.requestKey = k.returned(call.key[k.nameAt():], call.shape.request)
		}
		numbers[i] = byte(shapes.index(keyed) + 1)
		for _, line := range call.skus {
			skus.index(line.SKU)
		}
		for _, n := range call.notes {
			notes.index(n)
		}
	}

	keys := make([]string, 5+2*len(skus.values)+len(calls))
	copy(keys, []string{k.journal, k.holds, k.ended, k.peers, k.state})
	for i, sku := range skus.values {
		name := escape(sku)
		keys[5+i], keys[5+len(skus.values)+len(calls)+i] = k.share(name), k.buyers(name)
	}
	for i, call := range calls {
		keys[5+len(skus.values)+i] = call.key
	}
	extra := func(key string) string { return digits(len(keys) + extras.index(key) + 1) }

	cfg := &sh.store.cfg
	args := append(make([]string, 0, 6+len(shapes.values)+len(notes.values)), digits(len(skus.values)),
		digits(k.nameAt()), millis(cfg.Retention), digits(cfg.MaxBacklog), string(numbers), digits(len(shapes.values)))
	for _, s := range shapes.values {
		arg := s.verb + " " + digits(s.number) + " " + s.lines
		if s.request != "" {
			arg += " " + extra(s.requestKey) + " " + s.request
		}
		args = append(args, arg)
	}
	for _, n := range notes.values {
		args = append(args, n.sku+" "+extra(k.ledger(n.sku))+" "+n.text)
	}
	return sh.call(ordersScript, append(keys, extras.values...), args...)
}
