package stock

import (
	"context"
	"errors"
	"time"
)

// maxRedefinitions bounds the attempts of a change that rivals keep overtaking.
const maxRedefinitions = 100

var errRivals = unavailable(errors.New("other calls kept changing the SKU"))

// Rules returns a SKU's present rules.
func (s *Store) Rules(ctx context.Context, sku string) (Rules, error) {
	name, at, err := s.enterFor(ctx, sku)
	if err != nil {
		return Rules{}, err
	}
	defer s.svc.Leave()
	d, err := at.shardFor(name).definition(ctx, name)
	if err == nil && !d.exists() {
		return Rules{}, unknownSKU(name)
	}
	return d.rules, err
}

// SetRules replaces all of a SKU's rules. Once it has returned nil they bind
// every instance. After ErrOutcomeUnknown they may bind only some buyers, so call
// it again. Holds that exist can still be confirmed.
func (s *Store) SetRules(ctx context.Context, sku string, rules Rules) error {
	if err := rules.check(); err != nil {
		return err
	}
	name, at, err := s.enterFor(ctx, sku)
	if err != nil {
		return err
	}
	defer s.svc.Leave()
	return at.redefine(ctx, name, func(d *definition) { d.rules, d.phase, d.deleteAt = rules, phaseOpen, 0 })
}

// CloseSale ends a SKU's sale now, and keeps its other rules. Unlike a Closes of
// time.Now, it does not depend on clocks agreeing. SetRules opens it again.
func (s *Store) CloseSale(ctx context.Context, sku string) error {
	name, at, err := s.enterFor(ctx, sku)
	if err != nil {
		return err
	}
	defer s.svc.Leave()
	return at.redefine(ctx, name, closeSale)
}

func closeSale(d *definition) {
	if d.phase == phaseClosed {
		return
	}
	d.phase = phaseClosed
	if now := time.Now(); d.rules.Closes.IsZero() || d.rules.Closes.After(now) {
		d.rules.Closes = now
	}
	if d.rules.Opens.After(d.rules.Closes) {
		d.rules.Opens = d.rules.Closes
	}
}

// redefine changes a SKU's definition on its origin, then on every shard. Even a
// change to the same rules takes a new version, which defeats an earlier change
// that is still on its way.
func (at *site) redefine(ctx context.Context, sku string, change func(*definition)) error {
	origin := at.shardFor(sku)
	defer origin.store.placing.changed("")
	for range maxRedefinitions {
		old, err := origin.definition(ctx, sku)
		if err != nil {
			return err
		}
		if !old.exists() {
			return unknownSKU(sku)
		}
		next := old
		change(&next)
		next, done, err := origin.define(ctx, sku, old, next)
		if err != nil {
			return err
		}
		if done {
			return halfDone(at.survey(ctx, sku, next.String()).err)
		}
	}
	return errRivals
}

// define puts next in the place of old, unless that has changed.
func (sh *shard) define(ctx context.Context, sku string, old, next definition) (definition, bool, error) {
	next.version++
	a, err := sh.writes.ask(ctx, sh.skuCall(defineScript, sku, "", old.String(), next.String(), digits(next.deleteAt)))
	return next, a.word == answerDone, err
}
