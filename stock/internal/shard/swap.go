package shard

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// movesPerScript is where a script stops taking swaps. Lua can pass a command only a few
// thousand arguments.
const movesPerScript = 500

// swap is one change to some orders that are all alike, as lua/order_change.lua reads it.
type swap struct {
	Orders int    `json:"orders"`       // how many of the order keys are its own
	Before string `json:"before"`       // their record, or "" for none
	By     int64  `json:"by,omitempty"` // the time at which it is too late

	Basis record.Basis `json:"basis,omitzero"`

	// Without a word the records stay, and there is no event.
	Word     string `json:"word,omitempty"`
	Event    string `json:"event,omitempty"`
	After    string `json:"after,omitempty"`
	Position int64  `json:"position,omitempty"` // at which the orders were placed
	Moves    []move `json:"moves,omitempty"`

	List   string `json:"list,omitempty"`   // their score among the holds
	Unlist bool   `json:"unlist,omitempty"` // they leave the holds
	Ends   bool   `json:"ends,omitempty"`   // their Retention starts

	Request    string `json:"request,omitempty"`     // to remember for Retention
	RequestKey int    `json:"request_key,omitempty"` // its number among the request keys
}

// move is what one line of each order adds to a share, and to its buyer's count.
type move struct {
	SKU       int    `json:"sku"` // its number among the shares
	Mark      string `json:"mark"`
	Available int64  `json:"available,omitempty"`
	Held      int64  `json:"held,omitempty"`
	Sold      int64  `json:"sold,omitempty"`
	Counted   int64  `json:"counted,omitempty"`
}

// swapList gathers the swaps of one script.
type swapList struct {
	swaps    []swap
	moves    int
	members  []int // the calls, in the order of their keys
	skus     numbering[string]
	requests []string
}

func (l *swapList) add(v *verdict) {
	if v.First != nil {
		l.addStep(v, v.First)
	}
	l.addStep(v, v.Step)
}

func (l *swapList) addStep(v *verdict, step *record.Step) {
	s := swap{Orders: len(v.members), Before: v.order, Unlist: v.Unlist}
	if step != nil {
		l.describe(&s, v, step)
	}
	l.swaps, l.members, l.moves = append(l.swaps, s), append(l.members, v.members...), l.moves+len(s.Moves)
}

func (l *swapList) describe(s *swap, v *verdict, step *record.Step) {
	s.Word, s.Event, s.After, s.Position = step.Word, step.Event(), step.After.String(), step.After.Position
	s.Basis = step.Basis

	wasHeld, isHeld := v.before.State == record.OrderHeld, step.After.State == record.OrderHeld
	if wasHeld && !step.Late {
		s.By = v.before.Deadline
	}
	if isHeld {
		s.List = record.Digits(step.After.Listed())
	}
	s.Unlist, s.Ends = wasHeld && !isHeld, step.After.ForgetAt != v.before.ForgetAt
	if step.RequestID != "" {
		l.requests = append(l.requests, v.requestKey)
		s.Request, s.RequestKey = step.Request, len(l.requests)
	}

	per, counted := step.Effect()
	for i, line := range step.Moved {
		m := move{SKU: l.skus.index(line.SKU) + 1, Mark: step.Marks[i : i+1]}
		m.Available, m.Held, m.Sold = per.Available*line.Units, per.Held*line.Units, per.Sold*line.Units
		if step.Marks[i] == record.MarkCounted {
			m.Counted = counted * line.Units
		}
		s.Moves = append(s.Moves, m)
	}
}

// script lays the swaps out as lua/order_change.lua describes.
func (l *swapList) script(sh *Shard, calls []*ChangeCall) command.Command {
	k, names := &sh.Keys, record.EscapeAll(l.skus.values)
	keys := append(make([]string, 0, 5+2*len(names)+len(l.members)+len(l.requests)), k.State, k.Journal, k.Holds, k.Ended, k.Expiring)
	for _, name := range names {
		keys = append(keys, k.Share(name))
	}
	for _, i := range l.members {
		keys = append(keys, calls[i].Key)
	}
	for _, name := range names {
		keys = append(keys, k.Buyers(name))
	}
	swaps, _ := json.Marshal(l.swaps) // it has only numbers, flags and escaped text
	return sh.Script(orderChangeScript, append(keys, l.requests...),
		record.Millis(sh.Config.Retention), record.Digits(len(names)), record.Digits(len(l.members)), string(swaps))
}

// swap writes the verdicts, and corrects the outcome of each call whose write was not made.
func (sh *Shard) swap(ctx context.Context, calls []*ChangeCall, verdicts []*verdict, outcomes []*outcome) {
	if len(verdicts) == 0 {
		return
	}
	lists := []*swapList{{}}
	for _, v := range verdicts {
		if lists[len(lists)-1].moves >= movesPerScript {
			lists = append(lists, &swapList{})
		}
		lists[len(lists)-1].add(v)
	}
	scripts := make([]command.Command, len(lists))
	for i, list := range lists {
		scripts[i] = list.script(sh, calls)
	}

	// The recall fails only where the swaps do, and its reply is for the Witness alone.
	recall := sh.recallBefore(calls, verdicts)
	for i, result := range sh.Send(ctx, append(recall, scripts...)...)[len(recall):] {
		reply, err := result.ToMessage()
		err = fault.Classify(err)
		letters := Text(items(reply, 3)[2])
		if err == nil && len(letters) != len(lists[i].members) {
			err = Unexpected(letters)
		}
		for n, call := range lists[i].members {
			switch {
			case err != nil:
				outcomes[call] = &outcome{err: err}
			case letters[n] == 's':
				outcomes[call] = nil
			case letters[n] != 'd':
				outcomes[call] = &outcome{err: fmt.Errorf("%w: one of the order's SKUs", fault.ErrUnreadable)}
			}
		}
	}
}
