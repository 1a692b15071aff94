package stock

import (
	"fmt"
	"strings"
)

// What a store keeps in strings is lines of words. The version at the start of
// the store's and each shard's line covers everything in them. The scripts in
// lua/ read and write the same lines.
const formatVersion = "v1"

// identity is what never changes about a store: "v1 <ID> <shards> <journal>".
// The meta key holds it, followed by a status, and each shard repeats it.
type identity struct {
	id      string // random; a store that was wiped and created anew has another
	shards  int
	journal bool
}

// The status of a store or a shard.
const (
	statusNew       = "new" // of a store whose shards may not all be there yet
	statusOpen      = "open"
	statusRestoring = "restoring"
)

func (id identity) String() string {
	return fmt.Sprintf("%s %s %d %s", formatVersion, id.id, id.shards, flag(id.journal))
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}

func (f *fields) identity() identity {
	f.expect(formatVersion)
	id, shards, journal := f.word(), f.int(), f.int()
	f.bad = f.bad || shards < 1 || shards > maxShards
	return identity{id: id, shards: int(shards), journal: journal == 1}
}

// shardState is "<identity> <status> <incarnation> <position> <events> <trimmed>".
type shardState struct {
	identity
	status      string
	incarnation int64 // 0, or the restore that rebuilt it
	position    int64 // of the last change; at least Redis time in microseconds
	events      int64 // ever journaled
	trimmed     int64 // of those, removed after delivery
}

func parseShard(raw string) (shardState, error) {
	f := fields{rest: raw}
	s := shardState{f.identity(), f.word(), f.int(), f.int(), f.int(), f.int()}
	return s, f.check("a shard")
}

func (s shardState) String() string {
	return fmt.Sprintf("%v %s %d %d %d %d", s.identity, s.status, s.incarnation, s.position, s.events, s.trimmed)
}

func (f *fields) check(what string) error {
	if !f.done() {
		return fmt.Errorf("%w: %s", ErrUnreadable, what)
	}
	return nil
}

// The phases of a SKU.
const (
	phaseOpen   = "open"
	phaseClosed = "closed" // by CloseSale, whatever any clock says
	phaseFrozen = "frozen" // Delete is looking for holds
	phaseDoomed = "doomed" // Delete found none, and cannot turn back
	phaseGone   = "gone"
	// A restore found orders for it but no Create. It waits for that to come again.
	phaseUnstocked = "unstocked"
)

// definition is a SKU's rules, kept on its origin and copied to the other shards:
// "<generation> <version> <phase> <limit> <opens> <closes> <rate> <delete at> <item>".
type definition struct {
	generation int64 // tells a SKU from an earlier one of its name
	version    int64
	phase      string
	rules      Rules
	deleteAt   int64
	item       string // what Create was given: "<units>:<limit>:<opens>:<closes>:<rate>"
}

func (r Rules) text() string {
	return fmt.Sprintf("%d %d %d %d", r.PerBuyer, toMillis(r.Opens), toMillis(r.Closes), r.OrdersPerSecond)
}

func (i Item) text() string {
	return digits(i.Units) + ":" + strings.ReplaceAll(i.rules().text(), " ", ":")
}

func (d definition) String() string { return digits(d.generation) + " " + d.afterGeneration() }

func (d definition) afterGeneration() string {
	return fmt.Sprintf("%d %s %s %d %s", d.version, d.phase, d.rules.text(), d.deleteAt, d.item)
}

// newer reports whether d replaces other.
func (d definition) newer(other definition) bool {
	return d.generation > other.generation || d.generation == other.generation && d.version > other.version
}

// exists reports whether users can see the SKU.
func (d definition) exists() bool {
	return d.present() && d.phase != phaseDoomed && d.phase != phaseUnstocked
}

func (d definition) present() bool { return d.phase != "" && d.phase != phaseGone }

func (f *fields) definition() definition {
	return definition{
		generation: f.int(), version: f.int(), phase: f.word(),
		rules:    Rules{PerBuyer: f.int(), Opens: fromMillis(f.int()), Closes: fromMillis(f.int()), OrdersPerSecond: f.int()},
		deleteAt: f.int(), item: f.word(),
	}
}

// inflowWrap is the modulus of share.inflow.
const inflowWrap = 1 << 52

// share is one shard's part of a SKU: "<available> <held> <sold> <inflow>
// <exported> <claim> <permits> <since> <stocked> <repairs> <definition>".
// The zero share stands for a missing one.
type share struct {
	available, held, sold int64
	inflow                int64 // units ever stocked or given back here; transfers do not count
	exported              int64 // units sent to other shards, less those received
	since                 int64 // orders up to this position were for an earlier generation
	stocked               int64 // by Create and Adjust; only on the origin
	repairs               int64
	definition
}

func parseShare(raw string) (share, error) {
	if raw == "" {
		return share{}, nil
	}
	f := fields{rest: raw}
	s := share{available: f.int(), held: f.int(), sold: f.int(), inflow: f.int(), exported: f.int()}
	_, _ = f.word(), f.word() // the claim and the permits concern only the scripts
	s.since, s.stocked, s.repairs, s.definition = f.int(), f.int(), f.int(), f.definition()
	return s, f.check("a SKU")
}

func (s share) String() string {
	return fmt.Sprintf("%d %d %d %d %d - - %d %d %d %v",
		s.available, s.held, s.sold, s.inflow, s.exported, s.since, s.stocked, s.repairs, s.definition)
}

// level is the share's term in the SKU's level. No transfer changes it, so the
// sum over shards is right whenever each is read, and counts units in transit.
func (s share) level() Level { return Level{s.available + s.exported, s.held, s.sold} }

// The states of a stored order.
const (
	orderHeld      = "H"
	orderDeducted  = "D"
	orderConfirmed = "S"
	orderCancelled = "C"
	orderExpired   = "X"
)

// Marks say, for each line, what a change touched.
const (
	markCounted = 'L' // the level, and the buyer's count
	markGone    = '-' // nothing: the SKU had been deleted
)

var states = map[string]State{
	orderHeld: Held, orderDeducted: Sold, orderConfirmed: Sold, orderCancelled: Cancelled, orderExpired: Expired,
}

// record is an order: "<state> <position> <deadline> <forget at> <marks> <lines> <returned>".
type record struct {
	state              string
	position           int64
	deadline, forgetAt int64
	lines, returned    []Line
}

func (f *fields) record() record {
	r := record{state: f.word(), position: f.int(), deadline: f.int(), forgetAt: f.int()}
	f.word()
	r.lines, r.returned = f.lines(), f.lines()
	f.bad = f.bad || states[r.state] == ""
	return r
}

// isMarker reports whether Cancel wrote the record for an order that it did not know.
func (r record) isMarker() bool { return r.state == orderCancelled && len(r.lines) == 0 }

func (r record) receipt(replayed bool) Receipt {
	receipt := Receipt{State: states[r.state], Lines: r.lines, Returned: r.returned, Replayed: replayed}
	if r.state == orderHeld || r.state == orderExpired {
		receipt.ExpiresAt = fromMillis(r.deadline)
	}
	return receipt
}
