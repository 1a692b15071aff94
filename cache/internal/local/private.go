package local

import (
	"hash/maphash"

	"github.com/shopcache/shopcache/cache/internal/entry"
)

// Private holds the rows that this instance cannot share through Redis: those that
// the codec would change, and those whose key is taken by a release with another
// type of value.
//
// Each row is tied to a witness, an entry that Redis held before the row was loaded
// or that its own fill put there. Every invalidation removes that entry, and no later
// one equals it. So a read that finds the witness still in Redis knows that the row is
// current, exactly as if it had read the row there. Strict reads, stale values and
// expiry therefore work as usual, at one load for each instance.
type Private struct {
	rows store
	seed maphash.Seed
}

type privateRow struct {
	id         string
	loaded     bool // false if the id has only been contested
	row        entry.Row
	witness    uint64
	freshUntil int64 // Redis time, Unix milliseconds
}

func (r *privateRow) weight() uint32 { return uint32(len(r.id)) + r.row.Size + r.row.Basis.Size() }

// NewPrivate returns an empty Private.
func NewPrivate(bound Bound) (*Private, error) {
	rows, err := newStore(bound, nil)
	return &Private{rows: rows, seed: maphash.MakeSeed()}, err
}

// Put keeps a row for as long as Redis has its witness.
func (p *Private) Put(id string, row entry.Row, witness uint64, freshUntil int64) {
	p.rows.Set(maphash.String(p.seed, id), &privateRow{id: id, loaded: true, row: row, witness: witness, freshUntil: freshUntil})
}

// Under returns the id's row if e is its witness, and then changes e to describe that row.
func (p *Private) Under(id string, e *entry.Entry) *entry.Row {
	it, _ := p.rows.GetIfPresent(maphash.String(p.seed, id))
	r, ok := it.(*privateRow)
	if !ok || !r.loaded || r.id != id || r.witness != e.Witness() {
		return nil
	}
	e.Kind = r.row.Kind()
	e.FreshUntil = min(e.FreshUntil, r.freshUntil)
	return &r.row
}

// Contested is asked when another release's entry is in the way, and reports whether
// that has happened to the id before. The first time, the entry is replaced, so that
// a new release takes the cache over. After that it is left alone and serves as a
// witness, or the two releases would replace each other's entry at every read.
func (p *Private) Contested(id string) bool {
	_, first := p.rows.SetIfAbsent(maphash.String(p.seed, id), &privateRow{id: id})
	return !first
}

// Close drops the rows.
func (p *Private) Close() { p.rows.InvalidateAll() }
