package transfer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// noClaim is the age of a caller that yields to every claim.
const noClaim = math.MaxInt64 >> 11

// Balance is what one shard has of a SKU, with its transfers.
type Balance struct {
	shard *shard.Shard
	peer  string // "<index>:<epoch>", as other shards know it
	record.Share
	epoch     int64
	transfers map[string]int64
}

// SentTo returns the running total that this shard has set aside for another.
func (b *Balance) SentTo(other *Balance) int64 { return b.transfers["to "+other.peer] }

// ReceivedFrom returns the running total that this shard has taken in from another.
func (b *Balance) ReceivedFrom(other *Balance) int64 { return b.transfers["from "+other.peer] }

// View is a SKU on the shards that answered. They were not read at one
// instant, which transfers tolerate: totals only grow, and donors check again.
type View struct {
	SKU      string
	Balances []*Balance
	Err      error // why a shard is not among them
	lending  bool  // the owner may go below zero, as far as its limit on back-orders
}

// fail notes the first step that went wrong.
func (v *View) fail(err error) { v.Err = cmp.Or(v.Err, fault.TookNothing(err)) }

// NewBalance reads a shard's answer to InspectScript.
func NewBalance(sh *shard.Shard, a shard.Answer) *Balance {
	b := &Balance{shard: sh, Share: a.Share, epoch: a.Shard.Epoch, transfers: map[string]int64{}}
	b.peer = fmt.Sprintf("%d:%d", sh.Index, b.epoch)
	for pairs := shard.Texts(a.More); len(pairs) >= 2; pairs = pairs[2:] {
		b.transfers[pairs[0]], _ = strconv.ParseInt(pairs[1], 10, 64)
	}
	return b
}

// On returns a shard's balance, or nil if it did not answer.
func (v *View) On(sh *shard.Shard) *Balance {
	for _, b := range v.Balances {
		if b.shard == sh {
			return b
		}
	}
	return nil
}

// credit is the second step of a transfer, as a note for the receiver.
func credit(from, to *Balance, total int64) string {
	return fmt.Sprintf("credit %d %d %s %d", to.Generation, to.epoch, from.peer, total)
}

// inbound returns the units in transit to a shard, and the notes that take them in.
func (v *View) inbound(to *Balance) (units int64, credits []string) {
	for _, from := range v.Balances {
		if due := from.SentTo(to) - to.ReceivedFrom(from); due > 0 && from.Generation == to.Generation {
			units += due
			credits = append(credits, credit(from, to, from.SentTo(to)))
		}
	}
	return units, credits
}

// notes returns the credits that are due, by the shard that they are for.
func (v *View) notes() map[*shard.Shard][]shard.Note {
	notes := map[*shard.Shard][]shard.Note{}
	for _, b := range v.Balances {
		_, credits := v.inbound(b)
		for _, text := range credits {
			notes[b.shard] = append(notes[b.shard], shard.Note{SKU: v.SKU, Text: text})
		}
	}
	return notes
}

// move is a transfer of up to so many units.
type move struct {
	from, to *Balance
	units    int64
	age      int64
}

// send makes the first step of each move, and enters the new totals and the donors'
// definitions in the view, so that inbound includes them. A donor first takes in what is due to it.
func (v *View) send(ctx context.Context, moves []move) error {
	calls := make([]shard.Call, len(moves))
	for i, m := range moves {
		_, notes := v.inbound(m.from)
		if overdraft := v.overdraftOf(m.from); overdraft > 0 {
			notes = append(notes, fmt.Sprintf("overdraft %d %d", m.from.Version, overdraft))
		}
		generation := m.to.Generation
		if !m.to.Present() { // the definition will follow
			generation = m.from.Generation
		}
		args := []string{record.Digits(generation), m.to.peer, record.Digits(m.to.ReceivedFrom(m.from)), record.Digits(m.units), record.Digits(m.age)}
		calls[i] = m.from.shard.Writes.Start(m.from.shard.SKUScript(shard.GiveScript, v.SKU, "", append(args, notes...)...))
	}
	var failed error
	for i, m := range moves {
		a, err := calls[i].Answer(ctx)
		switch {
		case err != nil:
			failed = cmp.Or(failed, fault.TookNothing(err))
		case a.Word == shard.AnswerOverflow:
			failed = fault.Invalid("the transfers of SKU %q would add up to more than Lua counts exactly", record.Unescape(v.SKU))
		case a.Word == shard.AnswerDone:
			total, _ := a.More.AsInt64()
			m.from.transfers["to "+m.to.peer] = max(total, m.from.SentTo(m.to))
			if a.Share.Newer(m.from.Definition) {
				m.from.Definition = a.Share.Definition
			}
		}
	}
	return failed
}

// deliver makes the second step of every transfer in the view.
func (v *View) deliver(ctx context.Context) error {
	var calls []shard.Call
	for _, to := range v.Balances {
		if _, credits := v.inbound(to); len(credits) > 0 {
			args := append([]string{record.Digits(to.Generation), "", "0", "0", "0"}, credits...)
			calls = append(calls, to.shard.Writes.Start(to.shard.SKUScript(shard.GiveScript, v.SKU, "", args...)))
		}
	}
	var failed error
	for _, call := range calls {
		_, err := call.Answer(ctx)
		failed = cmp.Or(failed, fault.TookNothing(err))
	}
	return failed
}

// Held reports whether any shard has a hold on the SKU.
func (v *View) Held() bool {
	return slices.ContainsFunc(v.Balances, func(b *Balance) bool { return b.Held > 0 })
}

// available is the view's count of units on sale, those in transit included.
func (v *View) available() (units int64) {
	for _, b := range v.Balances {
		units += b.Level().Available
	}
	return units
}
