package shard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// changeTimeouts is how many RedisTimeouts a call may spend losing races for its order.
const changeTimeouts = 5

var errRivals = fault.Unavailable(errors.New("other calls kept changing the order"))

// Stored is what Redis had of an order at one time. The zero Order is one that it does not know.
type Stored struct {
	Order    record.Order
	Request  string // what is remembered of the call's request, or ""
	Now      int64
	Position int64 // the shard's
}

// Intent is what a call wants of an order. Its values can be compared, and Decide depends
// on nothing else, so equal calls on equal orders are decided once.
type Intent interface {
	Decide(Stored) Decision
}

// Decision is what becomes of an order. Reply and Err stand only if the step can be made.
type Decision struct {
	Reply Reply
	Err   error

	Step   *record.Step // nil to leave the order as it is
	First  *record.Step // made just before Step and in the same script, or nil
	Unlist bool         // with no step: the order has a deadline among the holds, and should not
	Again  bool         // the step only prepares the call, which is then decided anew
}

// Steps returns the decision's steps, in their order.
func (d Decision) Steps() []*record.Step {
	return slices.DeleteFunc([]*record.Step{d.First, d.Step}, func(step *record.Step) bool { return step == nil })
}

// ChangeCall is one call on an order that should exist.
type ChangeCall struct {
	Key        string
	RequestKey string // of a request that must count once, or ""
	Intent     Intent
}

// Change is a ChangeCall on its way.
type Change struct {
	sh     *Shard
	call   *ChangeCall
	ticket batch.Ticket[*ChangeCall, *outcome]
}

// StartChange queues a call for the shard's next batch. It does not block.
func (sh *Shard) StartChange(call *ChangeCall) Change {
	return Change{sh: sh, call: call, ticket: sh.changes.Add(call, 1)}
}

// Wait returns the call's answer, which others may share.
//
// A batch reads its orders, decides in Go, and writes each only if it is still as it was
// read. So of a Confirm and a Cancel that both read a hold, one is written. The other
// joins the next batch, reads what the first has done, and is decided on that.
func (c Change) Wait(ctx context.Context) (*Reply, error) {
	var giveUp time.Time
	for {
		got, err := Await(ctx, c.ticket)
		switch {
		case err != nil:
			return nil, err
		case got != nil:
			return &got.Reply, got.err
		case giveUp.IsZero():
			giveUp = time.Now().Add(changeTimeouts * c.sh.Config.RedisTimeout)
		case time.Now().After(giveUp):
			return nil, errRivals
		}
		if err := fault.Ended(ctx); err != nil {
			return nil, err
		}
		c = c.sh.StartChange(c.call)
	}
}

// reading is all that a decision rests on.
type reading struct {
	intent                     Intent
	order, requestKey, request string
}

// verdict is a decision, and the calls that have it.
type verdict struct {
	Decision
	reading
	before  record.Order
	members []int
}

func (v *verdict) writes() bool { return v.Step != nil || v.Unlist }

// runChanges runs a batch. A call that must be tried again gets nil.
func (sh *Shard) runChanges(ctx context.Context, calls []*ChangeCall) ([]*outcome, error) {
	sh.finder.Batches.Add(1)
	outcomes := make([]*outcome, len(calls))
	readings, at, err := sh.readOrders(ctx, calls)
	if err != nil {
		failed := &outcome{err: fault.TookNothing(fault.Classify(err))}
		for i := range outcomes {
			outcomes[i] = failed
		}
		return outcomes, nil
	}

	var (
		verdicts []*verdict
		distinct = numbering[reading]{room: len(calls) / 8}
		written  = make(map[string]bool, len(calls))
	)
	for i, r := range readings {
		n := distinct.index(r)
		if n == len(verdicts) {
			verdicts = append(verdicts, decide(r, at))
		}
		v := verdicts[n]
		if v.writes() {
			if written[calls[i].Key] {
				continue
			}
			written[calls[i].Key] = true
		}
		v.members = append(v.members, i)
	}

	var writing []*verdict
	for _, v := range verdicts {
		answer := &outcome{v.Reply, v.Err}
		if v.Again {
			answer = nil
		}
		for _, i := range v.members {
			outcomes[i] = answer
		}
		if v.writes() && len(v.members) > 0 {
			writing = append(writing, v)
		}
	}
	sh.swap(ctx, calls, writing, outcomes)
	return outcomes, nil
}

// moment is Redis's time, and the position that the shard had then.
type moment struct{ now, position int64 }

// readOrders returns what each call finds, and when. Like a write it waits
// for the replicas, since a call that changes nothing is answered from it.
func (sh *Shard) readOrders(ctx context.Context, calls []*ChangeCall) ([]reading, moment, error) {
	keys := append(make([]string, 0, 1+len(calls)), sh.Keys.State)
	for _, call := range calls {
		keys = append(keys, call.Key)
		if call.RequestKey != "" {
			keys = append(keys, call.RequestKey)
		}
	}
	reply, err := sh.Send(ctx, sh.Script(orderReadScript, keys))[0].ToMessage()
	if err != nil {
		return nil, moment{}, err
	}
	parts := items(reply, 3)
	values := items(parts[1], len(keys)-1)
	readings := make([]reading, len(calls))
	for i, call := range calls {
		readings[i] = reading{intent: call.Intent, order: Text(values[0]), requestKey: call.RequestKey}
		values = values[1:]
		if call.RequestKey != "" {
			readings[i].request, values = Text(values[0]), values[1:]
		}
	}
	now, err := parts[0].AsInt64()
	state, _ := record.ParseShard(Text(parts[2])) // the script has checked it
	return readings, moment{now, state.Position}, err
}

func decide(r reading, at moment) *verdict {
	v := &verdict{reading: r}
	if r.order != "" {
		f := record.Fields{Rest: r.order}
		v.before = f.Order()
		v.Err = f.Check("an order")
	}
	if v.Err == nil {
		v.Decision = r.intent.Decide(Stored{Order: v.before, Request: r.request, Now: at.now, Position: at.position})
		v.Reply.Raw = r.order
	}
	return v
}
