package shard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Shape is a new order without its name. In a flash sale most orders share one.
type Shape struct {
	HoldFor int64  // in milliseconds, or 0 for a sale
	Text    string // see record.NewOrderText
	Alone   string // the key of an order with passes, which no other may share
}

// Note is something that an order brings to a share: see apply_notes in lua/sku.lua.
type Note struct{ SKU, Text string }

// OrderCall is one attempt to place an order. It does not change once it is queued.
type OrderCall struct {
	Key    string
	Shape  Shape
	Lines  []record.Line
	Notes  []Note
	Passes []record.Pass
}

// Submit sends a new order with its shard's next batch. Orders that got the same
// answer share the Reply or the error, so the caller must change neither.
func (sh *Shard) Submit(ctx context.Context, call *OrderCall) (*Reply, error) {
	for {
		if err := fault.Ended(ctx); err != nil {
			return nil, err
		}
		got, err := Await(ctx, sh.orders.Add(call, len(call.Lines)+len(call.Notes)/4))
		switch {
		case err != nil:
			return nil, err
		case got != nil:
			return &got.Reply, got.err
		}
		// An earlier call in the batch had the same name. It has been answered by now.
	}
}

// outcome is the answer to one or more calls.
type outcome struct {
	Reply
	err error
}

// runOrders runs a batch as one script, behind those that apply its notes.
func (sh *Shard) runOrders(ctx context.Context, calls []*OrderCall) ([]*outcome, error) {
	sh.finder.Batches.Add(1)
	shapes := groupByShape(calls)
	commands := append(sh.noteScripts(calls), sh.placeScript(calls, shapes))
	results := sh.Send(ctx, commands...)
	reply, err := results[len(results)-1].ToArray()
	if err != nil {
		return nil, err
	}
	if len(reply) < 3 || len(reply)%2 == 0 {
		return nil, Unexpected("a list of " + record.Digits(len(reply)))
	}
	var notesErr error
	for _, result := range results[:len(results)-1] {
		notesErr = cmp.Or(notesErr, fault.TookNothing(fault.Classify(result.Error())))
	}

	now, _ := reply[2].AsInt64()
	outcomes, runs := make([]*outcome, len(calls)), reply[3:]
	current, number := &outcome{Reply: Reply{At: now}}, int64(0)
	for _, members := range shapes {
		for _, i := range members {
			number++
			if startsAt(runs, number) {
				current = &outcome{}
				current.Reply, current.err = parseReply(Text(runs[1]), now)
				runs = runs[2:]
			}
			outcomes[i] = current
			if notesErr != nil && len(calls[i].Notes) > 0 && (current.Word == ReplyShort || current.Word == ReplyRate) {
				outcomes[i] = &outcome{err: notesErr}
			}
		}
	}
	return outcomes, nil
}

// startsAt reports whether the first of the runs begins with the order of this number.
func startsAt(runs []rueidis.RedisMessage, number int64) bool {
	if len(runs) == 0 {
		return false
	}
	start, _ := runs[0].AsInt64()
	return start == number
}

// numbering gives each distinct value an index, in order of appearance.
type numbering[T comparable] struct {
	values  []T
	indexes map[T]int // only from the second value on
	room    int       // for so many values, once there is a second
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
			n.indexes, n.values = make(map[T]int, n.room), slices.Grow(n.values, n.room)
		}
		n.indexes[value] = len(n.values)
	}
	n.values = append(n.values, value)
	return len(n.values) - 1
}

// groupByShape returns the indexes of each shape's calls. It leaves out a call
// whose order an earlier one names.
func groupByShape(calls []*OrderCall) [][]int {
	shapes, named := numbering[Shape]{room: len(calls)}, make(map[string]struct{}, len(calls))
	var members [][]int
	for i, call := range calls {
		before := len(named)
		named[call.Key] = struct{}{}
		if len(named) == before {
			continue
		}
		shape := shapes.index(call.Shape)
		if shape == len(members) {
			members = append(members, nil)
		}
		members[shape] = append(members[shape], i)
	}
	return members
}

// noteScripts returns a script for each SKU that has notes.
func (sh *Shard) noteScripts(calls []*OrderCall) []command.Command {
	var (
		notes numbering[Note]
		skus  numbering[string]
	)
	for _, call := range calls {
		for _, note := range call.Notes {
			notes.index(note)
		}
	}
	var scripts []command.Command
	for _, note := range notes.values {
		i := skus.index(note.SKU)
		if i == len(scripts) {
			scripts = append(scripts, sh.SKUScript(notesScript, note.SKU, ""))
		}
		scripts[i].Args = append(scripts[i].Args, note.Text)
	}
	return scripts
}

// appendPasses ends a plan with the overdraft of each pass, if there are any. Its key is
// "<the shape's number> <the SKU's number> <generation> <version>".
func appendPasses(plan []byte, calls []*OrderCall, shapes [][]int, skus *numbering[string]) []byte {
	var entries []string
	for i, members := range shapes {
		for _, p := range calls[members[0]].Passes {
			entries = append(entries, fmt.Sprintf(`"%d %d %d %d":%d`, i+1, skus.index(p.SKU)+1, p.Generation, p.Version, p.Overdraft))
		}
	}
	if len(entries) == 0 {
		return plan
	}
	return fmt.Appendf(plan, ",{%s}", strings.Join(entries, ","))
}

// placeScript lays a batch out as lua/place.lua describes.
func (sh *Shard) placeScript(calls []*OrderCall, shapes [][]int) command.Command {
	skus := numbering[string]{room: len(shapes)}
	plan := make([]byte, 0, 32*len(shapes))
	add := func(n int64) { plan = strconv.AppendInt(append(plan, ','), n, 10) }
	for _, members := range shapes {
		call := calls[members[0]]
		add(int64(len(members)))
		add(call.Shape.HoldFor)
		add(int64(len(call.Lines)))
		for _, line := range call.Lines {
			add(int64(skus.index(line.SKU) + 1))
			add(line.Units)
		}
	}
	plan[0] = '['
	plan = appendPasses(plan, calls, shapes, &skus)

	k, cfg := &sh.Keys, sh.Config
	args := append(make([]string, 0, 5+len(shapes)), sh.Set.ID,
		record.Millis(cfg.Retention), record.Digits(cfg.MaxBacklog), record.Digits(len(skus.values)), string(append(plan, ']')))
	keys := append(make([]string, 0, 4+2*len(skus.values)+len(calls)), k.State, k.Journal, k.Holds, k.Ended)
	names := record.EscapeAll(skus.values)
	for _, name := range names {
		keys = append(keys, k.Share(name))
	}
	for _, members := range shapes {
		args = append(args, calls[members[0]].Shape.Text)
		for _, i := range members {
			keys = append(keys, calls[i].Key)
		}
	}
	for _, name := range names {
		keys = append(keys, k.Buyers(name))
	}
	return placeScript.Call(keys, args...)
}
