package transfer

import (
	"context"
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// A shard sells what it has without asking the others. That is wrong while the SKU is being
// counted, and while another shard is below zero: a unit that comes back here is owed there.
// So the SKU is paused on every shard first, and a paused share answers that it is short.
//
// The orders that hear this end the pause, in their fetch. Nothing therefore depends on the
// instance that began it. They wait for a count only as long as it has asked for, and a
// count that comes back later finds another definition, and starts again.

// paused reports whether any shard in the view is paused.
func (v *View) paused() bool {
	return slices.ContainsFunc(v.Balances, func(b *Balance) bool { return b.Present() && b.Paused() })
}

// Agrees reports whether every shard was read, and all that have the SKU have this definition.
func (v *View) Agrees(d record.Definition) bool {
	return v.Err == nil && !slices.ContainsFunc(v.Balances, func(b *Balance) bool {
		return b.Present() && (b.Generation != d.Generation || b.Version != d.Version)
	})
}

// Resume ends a SKU's pause, if it is no longer needed. If that fails, the next order does it.
func Resume(ctx context.Context, set *shard.Set, sku string) {
	Inspect(ctx, set, sku).resume(ctx, 1)
}

// resume ends the pause unless the SKU is below zero, or the smallest order that waits
// would take it there as a back-order. It returns the view as it is then.
func (v *View) resume(ctx context.Context, smallest int64) *View {
	owner := v.owner()
	if owner == nil || !owner.Present() {
		return v
	}
	if !owner.Paused() { // only some copies have yet to hear
		return Publish(ctx, owner.shard.Set, v.SKU, owner.Definition)
	}
	if total := newPlan(v).total; total < 0 || total < smallest && owner.BackorderLimit() > 0 {
		return v
	}

	// Under one definition no share falls below zero but by a pass, and the new definition
	// voids those. A pass can still be used until then, so the owner checks its own share.
	v = v.payDebts(ctx)
	owner = v.owner()
	if owner == nil || v.indebted() {
		return v
	}
	v, _ = v.redefine(ctx, owner.Resume(), 0)
	return v
}

// redefine pauses or resumes the SKU everywhere, unless its owner has moved on since the
// view. It returns a new view, and whether the owner took the definition from this call.
// For the length of turn, nobody else can pause it anew.
func (v *View) redefine(ctx context.Context, next record.Definition, turn time.Duration) (*View, bool) {
	owner := v.owner()
	a, err := owner.shard.Writes.Ask(ctx, owner.shard.SKUScript(shard.PauseScript, v.SKU, "", owner.Definition.String(), next.String(), record.Millis(turn)))
	if err != nil {
		v.fail(err)
		return v, false
	}
	if a.Word != shard.AnswerDone {
		return v, false
	}
	return Publish(ctx, owner.shard.Set, v.SKU, a.Share.Definition), true
}

// indebted reports whether a share is further below zero than it may be.
func (v *View) indebted() bool {
	return slices.ContainsFunc(v.Balances, func(b *Balance) bool { return b.Available+v.overdraftOf(b) < 0 })
}

// payDebts moves units to the shares that are indebted, and returns a new view. A debt is
// older than any order, so no claim holds those units back.
func (v *View) payDebts(ctx context.Context) *View {
	if !v.indebted() {
		return v
	}
	moves := newPlan(v).moves()
	for i := range moves {
		moves[i].age = 0
	}
	sendErr := v.send(ctx, moves)
	deliverErr := v.deliver(ctx)
	after := Inspect(ctx, v.Balances[0].shard.Set, v.SKU)
	after.fail(sendErr)
	after.fail(deliverErr)
	return after
}
