package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Books is a database that a consumer fills from the journal.
type Books struct {
	// Consumer is the name under which Relay feeds it. It must have had every
	// event since the SKUs were created.
	Consumer string
	// Totals adds up, for each of up to 500 SKUs, the Changes of the events of one
	// shard whose Position is at most the given one. It may leave out a SKU with
	// none. It must see what the handler has committed.
	Totals func(ctx context.Context, shard int, position int64, skus []string) (map[string]Level, error)
}

// totals returns a level for each SKU. It keeps nothing of the map, which Totals
// may fill anew for the next shard.
func (b Books) totals(ctx context.Context, shard int, position int64, skus []string) ([]Level, error) {
	bySKU, err := b.Totals(ctx, shard, position, slices.Clone(skus))
	if err != nil {
		return nil, fmt.Errorf("stock: reading the database's totals: %w", err)
	}
	levels := make([]Level, len(skus))
	for i, sku := range skus {
		levels[i] = bySKU[sku]
	}
	return levels, nil
}

// Difference is a SKU on which Redis and the database disagree.
type Difference struct {
	SKU string
	// Redis and Database are the levels at the same journal positions. They can be
	// equal if shards are off in opposite directions.
	Redis, Database Level
	// DeadLetters has the IDs of events that the database lacks for that reason.
	DeadLetters []string

	fixes []fix
}

// fix is a correction to one share, as it was found.
type fix struct {
	shard                            int
	generation, incarnation, repairs int64
	change                           Level
	stocked                          int64
}

// Reconcile compares the given SKUs, or all, with the database, and changes
// nothing. It can run during a sale: it notes each shard's levels with its journal
// position, waits for the consumer to get that far, and asks for the totals up to
// there. Give ctx a deadline, since the consumer may be stuck.
func (s *Store) Reconcile(ctx context.Context, books Books, skus ...string) (_ []Difference, err error) {
	ctx, leave, err := s.enterLong(ctx)
	if err != nil {
		return nil, err
	}
	defer leave(&err)
	if books.Totals == nil {
		return nil, invalid("Books.Totals is nil")
	}
	if err := checkSKUs(skus); err != nil {
		return nil, err
	}
	at, err := s.attachJournal(ctx, books.Consumer, false)
	if errors.Is(err, errNoStore) {
		return nil, &failure{ErrLost, err}
	}
	if err != nil {
		return nil, err
	}
	books.Consumer, skus = strings.Clone(books.Consumer), cloneAll(skus)
	if len(skus) == 0 {
		for sku, err := range s.SKUs(ctx) {
			if err != nil {
				return nil, err
			}
			skus = append(skus, sku)
		}
	}

	var differences []Difference
	for chunk := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(skus))), snapshotSKUs) {
		found, err := at.reconcile(ctx, books, chunk)
		if err != nil {
			return nil, err
		}
		differences = append(differences, found...)
	}
	s.counters.reconciliations.Add(1)
	s.counters.differences.Store(int64(len(differences)))
	return differences, nil
}

func (at *site) reconcile(ctx context.Context, books Books, skus []string) ([]Difference, error) {
	names := escapeAll(skus)
	snaps, err := at.snapshots(ctx, names...)
	if err != nil {
		return nil, err
	}
	totals := make([][]Level, at.shards)
	dead := map[string][]string{}
	for i, sh := range at.all {
		state := snaps[i].shard
		if err := sh.awaitDelivery(ctx, books.Consumer, state); err != nil {
			return nil, err
		}
		// Before the totals: a letter that is replayed in between is in one or both.
		err := sh.eachDeadLetter(ctx, books.Consumer, func(letter DeadLetter) bool {
			for _, change := range letter.Event.Changes {
				if letter.Event.Position <= state.position {
					dead[change.SKU] = append(dead[change.SKU], letter.Event.ID)
				}
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		if totals[i], err = books.totals(ctx, i, state.position, skus); err != nil {
			return nil, err
		}
	}

	var differences []Difference
	for i, sku := range skus {
		if d := compare(sku, shardOf(names[i], at.shards), snaps, i, totals); len(d.fixes) > 0 {
			d.DeadLetters = dead[sku]
			differences = append(differences, d)
		}
	}
	return differences, nil
}

// compare checks held and sold units shard by shard. Available units move between
// shards without events, so only the sum of all units can be checked.
func compare(sku string, origin int, snaps []snapshot, index int, totals [][]Level) Difference {
	d := Difference{SKU: sku, Redis: sumLevels(snaps, index)}
	if beingDeleted(snaps, index) {
		return d
	}
	for _, ofShard := range totals {
		d.Database = d.Database.plus(ofShard[index])
	}
	for i, snap := range snaps {
		has, should := snap.shares[index], totals[i][index]
		f := fix{shard: i, generation: snaps[origin].shares[index].generation, incarnation: snap.shard.incarnation, repairs: has.repairs}
		f.change = Level{Held: should.Held - has.held, Sold: should.Sold - has.sold}
		f.change.Available = -f.change.units()
		if i == origin {
			f.change.Available += d.Database.units() - d.Redis.units()
			f.stocked = should.units() - has.stocked
		}
		if f.change != (Level{}) || f.stocked != 0 {
			d.fixes = append(d.fixes, f)
		}
	}
	return d
}

func (l Level) units() int64 { return l.Available + l.Held + l.Sold }

// beingDeleted reports whether the shards were read on both sides of a Delete,
// when their transfers do not add up.
func beingDeleted(snaps []snapshot, index int) bool {
	var oldestPresent, newest, newestGone int64
	for _, snap := range snaps {
		switch d := snap.shares[index].definition; {
		case d.phase == phaseDoomed:
			return true
		case d.phase == phaseGone:
			newestGone = max(newestGone, d.generation)
		case d.present():
			newest = max(newest, d.generation)
			if oldestPresent == 0 || d.generation < oldestPresent {
				oldestPresent = d.generation
			}
		}
	}
	return oldestPresent != 0 && (newest > oldestPresent || newestGone >= oldestPresent)
}

// Repair moves Redis's level of a SKU to the database's, by the Difference that
// Reconcile returned. Orders made since are not disturbed. Repairing the same
// difference again, here or from another instance, changes nothing.
//
// If dead letters explain the difference it returns ErrDeadLetters: the database
// is the side that is wrong, so replay them.
func (s *Store) Repair(ctx context.Context, difference Difference) error {
	if len(difference.DeadLetters) > 0 {
		return fmt.Errorf("%w: SKU %q has %d", ErrDeadLetters, difference.SKU, len(difference.DeadLetters))
	}
	sku, at, err := s.enterFor(ctx, difference.SKU)
	if err != nil {
		return err
	}
	defer s.svc.Leave()
	if len(difference.fixes) == 0 || difference.fixes[len(difference.fixes)-1].shard >= at.shards {
		return invalid("the Difference is not from this store's Reconcile")
	}
	d, err := at.shardFor(sku).definition(ctx, sku)
	if err != nil {
		return err
	}
	if !d.exists() {
		return unknownSKU(sku)
	}
	if err := at.survey(ctx, sku, d.String()).err; err != nil {
		return err
	}

	defer s.placing.changed("")
	defer s.shortages.restocked(difference.SKU)
	// Units are taken before any are given, so that none are on sale twice in between.
	fixes := slices.SortedFunc(slices.Values(difference.fixes), func(a, b fix) int { return cmp.Compare(a.change.Available, b.change.Available) })
	for i, f := range fixes {
		sh := at.all[f.shard]
		a, err := sh.writes.ask(ctx, sh.skuCall(repairScript, sku, "", digits(f.generation), digits(f.incarnation), digits(f.repairs),
			digits(f.change.Available), digits(f.change.Held), digits(f.change.Sold), digits(f.stocked)))
		if err != nil && i > 0 {
			return halfDone(err)
		}
		if err != nil {
			return err
		}
		if a.word != answerDone && a.word != answerRepeat {
			return fmt.Errorf("%w: SKU %q was deleted or restored since; reconcile again", ErrConflict, difference.SKU)
		}
	}
	return halfDone(at.tidy(ctx, sku))
}
