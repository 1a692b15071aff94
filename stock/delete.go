package stock

import (
	"context"
	"errors"
	"slices"
)

// Delete removes a SKU with its units and its buyers' counts. It is refused with
// ErrHeld while the SKU has holds, and deleting an unknown SKU does nothing.
// Sold orders keep their receipts, but no longer move units if they are undone.
//
// After ErrOutcomeUnknown the SKU may be off sale. Call Delete again.
func (s *Store) Delete(ctx context.Context, sku string) error {
	name, at, err := s.enterFor(ctx, sku)
	if err == nil {
		defer s.svc.Leave()
		err = at.delete(ctx, name, func(definition) bool { return true })
	}
	if errors.Is(err, ErrUnknownSKU) {
		return nil
	}
	return err
}

// delete removes a SKU if its definition is still wanted gone.
//
// No script sees all shards, so the SKU is first frozen everywhere. If no shard
// has a hold once it is frozen, none can get one, and the origin may doom it.
// The origin goes last, so that a repeat finds what is left to do.
func (at *site) delete(ctx context.Context, sku string, wanted func(definition) bool) error {
	origin := at.shardFor(sku)
	defer origin.store.shortages.restocked(unescape(sku))
	for attempt := range maxRedefinitions {
		v := at.survey(ctx, sku, "")
		if v.err != nil && attempt > 0 {
			return halfDone(v.err) // the attempt before may have doomed it
		}
		if v.err != nil {
			return v.err
		}
		d := v.on(origin).definition
		if d.phase == phaseDoomed {
			return halfDone(at.remove(ctx, sku, d))
		}
		if !d.present() || !wanted(d) {
			return nil
		}
		if d.phase != phaseFrozen && v.held() {
			// An earlier Delete may have thawed only the origin before it was cut short.
			if slices.ContainsFunc(v.holdings, func(h *holding) bool { return h.phase == phaseFrozen }) {
				if err := at.survey(ctx, sku, d.String()).err; err != nil {
					return halfDone(err)
				}
			}
			return &RefusalError{Reason: ErrHeld, SKU: unescape(sku)}
		}
		if err := at.doom(ctx, sku, d); err != nil {
			return err
		}
	}
	return errRivals
}

// doom freezes a SKU, and then dooms it or, if it has holds, thaws it. It returns
// nil without doing either if a rival changed the definition.
func (at *site) doom(ctx context.Context, sku string, before definition) error {
	origin := at.shardFor(sku)
	frozen := before
	frozen.phase = phaseFrozen
	if before.phase != phaseFrozen { // or two Deletes would keep overtaking each other
		next, done, err := origin.define(ctx, sku, before, frozen)
		if err != nil || !done {
			return err
		}
		frozen = next
	}
	v := at.survey(ctx, sku, frozen.String())
	if v.err != nil {
		return halfDone(v.err)
	}

	next := frozen
	switch {
	case !v.held():
		next.phase = phaseDoomed
	case before.phase == phaseClosed:
		next.phase = phaseClosed
	default:
		next.phase = phaseOpen
	}
	next, done, err := origin.define(ctx, sku, frozen, next)
	if err != nil || !done || next.phase == phaseDoomed {
		return halfDone(err)
	}
	if err := at.survey(ctx, sku, next.String()).err; err != nil {
		return halfDone(err)
	}
	return &RefusalError{Reason: ErrHeld, SKU: unescape(sku)}
}

func (v *survey) held() bool {
	return slices.ContainsFunc(v.holdings, func(h *holding) bool { return h.held > 0 })
}

func (at *site) remove(ctx context.Context, sku string, d definition) error {
	d.phase = phaseGone
	remove := func(sh *shard) error {
		_, err := sh.writes.ask(ctx, sh.skuCall(removeScript, sku, "", d.String(), millis(sh.store.cfg.Retention)))
		return err
	}
	origin := at.shardFor(sku)
	others := slices.Delete(slices.Clone(at.all), origin.index, origin.index+1)
	if err := inParallel(others, remove); err != nil {
		return err
	}
	return remove(origin)
}
