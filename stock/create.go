package stock

import (
	"context"
	"fmt"
	"slices"
)

// Create stocks up to 100,000 new SKUs. The same Item again changes nothing,
// whatever has been sold or adjusted since, so every instance can call it at
// start-up. Another Item for an existing SKU is ErrConflict, and then none of
// the items is created, unless a rival call is the cause.
func (s *Store) Create(ctx context.Context, items ...Item) error {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.svc.Leave()
	items, err := distinct(items)
	if err != nil || len(items) == 0 {
		return err
	}
	at, err := s.attach(ctx, true)
	if err != nil {
		return err
	}

	var fresh []Item
	for chunk := range slices.Chunk(items, snapshotSKUs) {
		missing, err := at.uncreated(ctx, chunk)
		if err != nil {
			return err
		}
		fresh = append(fresh, missing...)
	}
	defer s.placing.changed("")
	return changeAll(fresh, func(item Item) (bool, error) { return at.create(ctx, item) })
}

// distinct checks the items, and drops exact repeats.
func distinct(items []Item) ([]Item, error) {
	if err := checkBatch(len(items)); err != nil {
		return nil, err
	}
	var unique []Item
	seen := make(map[string]string, len(items))
	for _, item := range items {
		if err := item.check(); err != nil {
			return nil, err
		}
		if earlier, repeated := seen[item.SKU]; !repeated {
			seen[item.SKU], unique = item.text(), append(unique, item)
		} else if earlier != item.text() {
			return nil, fmt.Errorf("%w: SKU %q is given twice, with different contents", ErrConflict, item.SKU)
		}
	}
	return unique, nil
}

// uncreated returns the items that Redis does not have, or the first conflict.
// It reads every shard, so nothing is stocked while one is lost.
func (at *site) uncreated(ctx context.Context, items []Item) ([]Item, error) {
	skus := make([]string, len(items))
	for i, item := range items {
		skus[i] = escape(item.SKU)
	}
	snaps, err := at.snapshots(ctx, skus...)
	if err != nil {
		return nil, err
	}
	var missing []Item
	for i, item := range items {
		origin := at.shardFor(skus[i])
		d := snaps[origin.index].shares[i].definition
		if err := d.conflict(item); err != nil {
			return nil, err
		}
		// A reading says nothing of replicas, so with MinReplicas the script must see it too.
		if !d.exists() || origin.store.cfg.MinReplicas > 0 {
			missing = append(missing, item)
		}
	}
	return missing, nil
}

func (d definition) conflict(item Item) error {
	switch {
	case d.phase == phaseDoomed:
		return fmt.Errorf("%w: SKU %q is half deleted; call Delete again", ErrConflict, item.SKU)
	case d.exists() && d.item != item.text():
		return fmt.Errorf("%w: SKU %q was created with other units or rules; use Adjust or SetRules", ErrConflict, item.SKU)
	}
	return nil
}

func (at *site) create(ctx context.Context, item Item) (bool, error) {
	sku := escape(item.SKU)
	origin := at.shardFor(sku)
	d := definition{version: 1, phase: phaseOpen, rules: item.rules(), item: item.text()}
	a, err := origin.writes.ask(ctx, origin.skuCall(createScript, sku, "", digits(item.Units), d.afterGeneration()))
	origin.store.shortages.restocked(item.SKU)
	if err != nil {
		return false, err
	}
	if a.word != answerDone {
		return false, a.share.conflict(item)
	}
	origin.spread(ctx, sku, a.share.definition, a.share.available)
	if a.share.version > d.version { // it had orders already, whose units the origin owes
		return true, at.tidy(ctx, sku)
	}
	return true, nil
}

// spread hands new units and the definition from this shard, the origin, to the
// others. It may fail: orders fetch what they need.
func (sh *shard) spread(ctx context.Context, sku string, d definition, units int64) {
	if sh.site.shards == 1 {
		return
	}
	if err := sh.site.survey(ctx, sku, d.String()).spread(ctx, sh, units); err != nil {
		sh.store.logger.DebugContext(ctx, "new units were left on their origin shard", "sku", sku, "error", err)
	}
}
