package shard

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// The verbs of lua/orders_open.lua.
const (
	VerbDeduct  = "deduct"
	VerbReserve = "reserve"
	VerbConfirm = "confirm"
	VerbCancel  = "cancel"
	VerbExtend  = "extend"
	VerbReturn  = "return"
	VerbLookup  = "lookup"
	VerbExpire  = "expire"
)

// Shape is a call without its order. In a flash sale most calls share one.
type Shape struct {
	Verb    string
	Number  int64  // a hold's milliseconds, or 1 to restock a return
	Lines   string // "-" for none
	Request string // the name of a return
}

// Note is something that a call brings to a share: see apply_note in lua/share.lua.
type Note struct{ SKU, Text string }

// OrderCall is one call on one order. It does not change once it is queued.
type OrderCall struct {
	Key   string
	Shape Shape
	SKUs  []record.Line // whose shares the script may touch
	Notes []Note
}

// Submit sends a call with its shard's next batch. A call that turns out to need
// the SKUs of the stored order is sent again with them.
func (sh *Shard) Submit(ctx context.Context, call *OrderCall) (Reply, error) {
	for attempt := call; ; {
		if err := fault.Ended(ctx); err != nil {
			return Reply{}, err
		}
		weight := max(len(attempt.SKUs), 1) + len(attempt.Notes)/4
		message, err := Await(ctx, sh.orders.Add(attempt, weight))
		if err != nil {
			return Reply{}, err
		}
		r, err := parseReply(message)
		if err != nil || r.Word != replyDeclare {
			return r, err
		}
		attempt = &OrderCall{Key: call.Key, Shape: call.Shape, SKUs: slices.Concat(call.SKUs, r.Order.Lines)}
	}
}

// runOrders runs a batch as one script.
func (sh *Shard) runOrders(ctx context.Context, calls []*OrderCall) ([]rueidis.RedisMessage, error) {
	sh.finder.Batches.Add(1)
	replies, err := sh.Send(ctx, sh.encode(calls)).ToArray()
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
func (sh *Shard) encode(calls []*OrderCall) command.Command {
	type keyedShape struct {
		Shape
		requestKey string
	}
	var (
		skus    numbering[string]
		shapes  numbering[keyedShape]
		notes   numbering[Note]
		extras  numbering[string]
		numbers = make([]byte, len(calls))
		k       = &sh.Keys
	)
	for i, call := range calls {
		keyed := keyedShape{Shape: call.Shape}
		if call.Shape.Request != "" {
			keyed.requestKey = k.Returned(call.Key[k.NameAt():], call.Shape.Request)
		}
		numbers[i] = byte(shapes.index(keyed) + 1)
		for _, line := range call.SKUs {
			skus.index(line.SKU)
		}
		for _, n := range call.Notes {
			notes.index(n)
		}
	}

	keys := make([]string, 5+2*len(skus.values)+len(calls))
	copy(keys, []string{k.Journal, k.Holds, k.Ended, k.Peers, k.State})
	for i, sku := range skus.values {
		name := record.Escape(sku)
		keys[5+i] = k.Share(name)
		keys[5+len(skus.values)+len(calls)+i] = k.Buyers(name)
	}
	for i, call := range calls {
		keys[5+len(skus.values)+i] = call.Key
	}
	extra := func(key string) string { return record.Digits(len(keys) + extras.index(key) + 1) }

	cfg := sh.Config
	args := append(make([]string, 0, 6+len(shapes.values)+len(notes.values)), record.Digits(len(skus.values)),
		record.Digits(k.NameAt()), record.Millis(cfg.Retention), record.Digits(cfg.MaxBacklog), string(numbers), record.Digits(len(shapes.values)))
	for _, s := range shapes.values {
		arg := s.Verb + " " + record.Digits(s.Number) + " " + s.Lines
		if s.Request != "" {
			arg += " " + extra(s.requestKey) + " " + s.Request
		}
		args = append(args, arg)
	}
	for _, n := range notes.values {
		args = append(args, n.SKU+" "+extra(k.Transfers(n.SKU))+" "+n.Text)
	}
	return sh.Script(ordersScript, append(keys, extras.values...), args...)
}
