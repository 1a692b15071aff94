package record

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/shopcache/shopcache/stock/internal/fault"
)

// FormatVersion starts the store's line, each journal entry and each event's record.
// What a store keeps in strings is lines of words. The scripts in shard/lua read and
// write the same lines.
const FormatVersion = "v1"

// The formats of a shard, which start its line and cover all its keys. In v2 no key but
// a lease has a TTL, permits slide, and an order or a definition may have extra words.
const (
	ShardV1 = "v1"
	// ShardMigrating is v2, except that some keys may still have their TTL. The release that wrote v1 refuses it.
	ShardMigrating = "v1+"
	ShardV2        = "v2"
)

// Identity is what never changes about a store: "v1 <ID> <shards> <journal>".
// The meta key holds it, followed by a status, and each shard repeats it.
type Identity struct {
	ID      string // random; a store that was wiped and created anew has another
	Shards  int
	Journal bool
}

// The status of a store or a shard.
const (
	StatusNew       = "new" // of a store whose shards may not all be there yet
	StatusOpen      = "open"
	StatusClosed    = "closed" // of a shard that has lost changes
	StatusRestoring = "restoring"
	StatusRemoved   = "removed" // its keys are about to be deleted
)

func (id Identity) String() string { return id.in(FormatVersion) }

func (id Identity) in(format string) string {
	return fmt.Sprintf("%s %s %d %s", format, id.ID, id.Shards, Flag(id.Journal))
}

// Flag writes a truth value.
func Flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}

// Identity reads a store's identity.
func (f *Fields) Identity() Identity {
	f.expect(FormatVersion)
	return f.identity()
}

// identity reads what follows the format.
func (f *Fields) identity() Identity {
	id, shards, journal := f.Word(), f.Int(), f.Int()
	f.bad = f.bad || shards < 1 || shards > MaxShards
	return Identity{ID: id, Shards: int(shards), Journal: journal == 1}
}

// ShardState is "<format> <ID> <shards> <journal> <status> <epoch> <position> <events> <trimmed>".
type ShardState struct {
	Format string // empty stands for ShardV2
	Identity
	Status   string
	Epoch    int64 // 0, or the restore that rebuilt it
	Position int64 // of the last change; at least Redis time in microseconds
	Events   int64 // ever journaled
	Trimmed  int64 // of those, removed after delivery
}

// ParseShard reads a shard's state.
func ParseShard(raw string) (ShardState, error) {
	f := Fields{Rest: raw}
	s := ShardState{f.Word(), f.identity(), f.Word(), f.Int(), f.Int(), f.Int(), f.Int()}
	f.bad = f.bad || s.Format != ShardV2 && s.Format != ShardMigrating && s.Format != ShardV1
	return s, f.Check("a shard")
}

func (s ShardState) String() string {
	return fmt.Sprintf("%s %s %d %d %d %d", s.in(cmp.Or(s.Format, ShardV2)), s.Status, s.Epoch, s.Position, s.Events, s.Trimmed)
}

// Check returns ErrUnreadable, naming what was read, unless all was read well.
func (f *Fields) Check(what string) error {
	if !f.Done() {
		return fmt.Errorf("%w: %s", fault.ErrUnreadable, what)
	}
	return nil
}

// The phases of a SKU.
const (
	PhaseOpen   = "open"
	PhaseClosed = "closed" // by CloseSale, whatever any clock says
	PhaseFrozen = "frozen" // Delete is looking for holds
	PhaseDoomed = "doomed" // Delete found none, and cannot turn back
	PhaseGone   = "gone"
	// A restore found orders for it but no Create. It waits for that to come again.
	PhaseUnstocked = "unstocked"
)

// Definition is a SKU's rules, kept on its owner and copied to the other shards:
// "<generation> <version> <phase> <limit> <opens> <closes> <rate> <delete at> <item>",
// and perhaps extra words.
type Definition struct {
	Generation int64 // tells a SKU from an earlier one of its name
	Version    int64
	Phase      string
	Rules      Rules
	DeleteAt   int64
	Item       string // what Create was given: "<units>:<limit>:<opens>:<closes>:<rate>"
	Extra      string // see Fields.extra
}

func (r Rules) text() string {
	return fmt.Sprintf("%d %d %d %d", r.PerBuyer, toMillis(r.Opens), toMillis(r.Closes), r.OrdersPerSecond)
}

// Text is the item as a definition stores it, without its SKU.
func (i Item) Text() string {
	return Digits(i.Units) + ":" + strings.ReplaceAll(i.Rules().text(), " ", ":")
}

func (d Definition) String() string { return Digits(d.Generation) + " " + d.AfterGeneration() }

// AfterGeneration is String without the generation, which the script that creates a SKU chooses.
func (d Definition) AfterGeneration() string {
	return fmt.Sprintf("%d %s %s %d %s", d.Version, d.Phase, d.Rules.text(), d.DeleteAt, d.Item) + d.Extra
}

// Newer reports whether d replaces other.
func (d Definition) Newer(other Definition) bool {
	return d.Generation > other.Generation || d.Generation == other.Generation && d.Version > other.Version
}

// Exists reports whether users can see the SKU.
func (d Definition) Exists() bool {
	return d.Present() && d.Phase != PhaseDoomed && d.Phase != PhaseUnstocked
}

// Present reports whether the shard has a share, even of a SKU that users cannot see.
func (d Definition) Present() bool { return d.Phase != "" && d.Phase != PhaseGone }

func (f *Fields) definition() Definition {
	return Definition{
		Generation: f.Int(), Version: f.Int(), Phase: f.Word(),
		Rules:    Rules{PerBuyer: f.Int(), Opens: FromMillis(f.Int()), Closes: FromMillis(f.Int()), OrdersPerSecond: f.Int()},
		DeleteAt: f.Int(), Item: f.Word(), Extra: f.extra(),
	}
}

// InflowWrap is the modulus of share.inflow.
const InflowWrap = 1 << 52

// Share is one shard's part of a SKU: "<available> <held> <sold> <inflow>
// <exported> <claim> <permits> <since> <stocked> <repairs> <definition>".
// The zero share stands for a missing one.
type Share struct {
	Available, Held, Sold int64
	Inflow                int64 // units ever stocked or given back here; transfers do not count
	Exported              int64 // units sent to other shards, less those received
	Since                 int64 // orders up to this position were for an earlier generation; once gone, where it was deleted
	Stocked               int64 // by Create and Adjust; only on the owner
	Repairs               int64
	Definition
}

// ParseShare reads a share. Empty text is a missing one.
func ParseShare(raw string) (Share, error) {
	if raw == "" {
		return Share{}, nil
	}
	f := Fields{Rest: raw}
	s := Share{Available: f.Int(), Held: f.Int(), Sold: f.Int(), Inflow: f.Int(), Exported: f.Int()}
	_, _ = f.Word(), f.Word() // the claim and the permits concern only the scripts
	s.Since, s.Stocked, s.Repairs, s.Definition = f.Int(), f.Int(), f.Int(), f.definition()
	return s, f.Check("a SKU")
}

func (s Share) String() string {
	return fmt.Sprintf("%d %d %d %d %d - - %d %d %d %v",
		s.Available, s.Held, s.Sold, s.Inflow, s.Exported, s.Since, s.Stocked, s.Repairs, s.Definition)
}

// Permits is a share's list of "<lapse>:<granted>:<used>", or "-". Each entry is leave to accept
// so many orders under the SKU's cap, until a time on the shard's clock.
type Permits string

// Granted returns the running total of the permits that lapse at a time.
func (p Permits) Granted(lapse int64) int64 {
	_, counts, _ := strings.Cut(","+string(p), ","+Digits(lapse)+":")
	granted, _, _ := strings.Cut(counts, ":")
	return (&Fields{Rest: granted}).Int()
}

// Level is the share's term in the SKU's level. No transfer changes it, so the
// sum over shards is right whenever each is read, and counts units in transit.
func (s Share) Level() Level { return Level{s.Available + s.Exported, s.Held, s.Sold} }
