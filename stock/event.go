package stock

import (
	"slices"
	"strings"
	"time"
)

// Kind says what an Event records.
type Kind string

// The kinds of event. A later release may add more.
const (
	KindSold      Kind = "sold"      // Deduct
	KindHeld      Kind = "held"      // Reserve
	KindExtended  Kind = "extended"  // a hold has a later ExpiresAt
	KindConfirmed Kind = "confirmed" // a hold was sold
	KindCancelled Kind = "cancelled"
	KindExpired   Kind = "expired"
	KindReturned  Kind = "returned"
	// KindBarred is Cancel of an order that was not known: it had not arrived, or was
	// past Retention. It has no Lines, and does not undo an order that the database has.
	KindBarred Kind = "barred"

	KindCreated  Kind = "created"
	KindAdjusted Kind = "adjusted"
	KindRules    Kind = "rules"    // SetRules, CloseSale, or a step of Settle or Delete
	KindDeleted  Kind = "deleted"  // one for each shard; its Changes take that shard's totals to zero
	KindRepaired Kind = "repaired" // Redis was moved toward the database, so it has no Changes
)

// Event is one change to a store. Events of one shard come in order. There is no
// order across shards, so they carry changes, not levels.
type Event struct {
	// ID is the same in every delivery, and unique even after Redis was wiped. It
	// is ASCII, and at most 64 bytes.
	ID   string
	Kind Kind
	At   time.Time // by Redis's clock

	Buyer, OrderID string
	// Lines are the units that an order's event concerns. For a SKU's event there is
	// one, with the units created, adjusted or repaired, or else 0.
	Lines []Line
	// Changes is what the event did to levels. Adding them up, over all kinds,
	// gives each SKU's Level.
	Changes   []Change
	ExpiresAt time.Time // of a hold
	RequestID string    // of a Return or an Adjustment

	Shard    int
	Position int64 // rises within a shard, not by steps of one
	// Record is the whole event as one line of ASCII. Store it for [Store.Restore].
	Record string
}

// cloneEvents returns a copy that a handler is free to change.
func cloneEvents(events []Event) []Event {
	copies := slices.Clone(events)
	for i := range copies {
		e := &copies[i]
		e.Lines, e.Changes = slices.Clone(e.Lines), slices.Clone(e.Changes)
	}
	return copies
}

// Change is what an event adds to one SKU's Level. Its numbers can be negative.
type Change struct {
	SKU string
	Level
}

// entry is an event with all that its record holds.
//
// A record is "<identity> <shard> <position> <time> <subject> <word> ...". The
// subject is an order or a SKU, and each script that emits an event shows the rest.
type entry struct {
	Event
	store   identity
	subject string
	word    string

	order    record // as the event left it
	rawOrder string
	marks    string // one for each of Lines
	rawLines string

	definition definition
}

// orderWord says what an order's event does for each unit of its lines.
type orderWord struct {
	kind    Kind
	level   Level
	counted int64 // toward the buyer's limit
}

const wordRestocked = "restocked"

var orderWords = map[string]orderWord{
	"sold":        {KindSold, Level{Available: -1, Sold: 1}, 1},
	"held":        {KindHeld, Level{Available: -1, Held: 1}, 1},
	"extended":    {kind: KindExtended},
	"confirmed":   {KindConfirmed, Level{Held: -1, Sold: 1}, 0},
	"cancelled":   {KindCancelled, Level{Available: 1, Held: -1}, -1},
	"undone":      {KindCancelled, Level{Available: 1, Sold: -1}, -1},
	"expired":     {KindExpired, Level{Available: 1, Held: -1}, -1},
	"returned":    {KindReturned, Level{}, -1},
	wordRestocked: {KindReturned, Level{Available: 1, Sold: -1}, -1},
}

func parseEntry(raw string) (entry, error) {
	f := fields{rest: raw}
	e := entry{store: f.identity()}
	shard, position := f.int(), f.int()
	f.bad = f.bad || shard < 0 || shard >= int64(e.store.shards)
	e.Event = Event{Shard: int(shard), Position: position, At: fromMillis(f.int()), Record: raw}
	e.ID = e.store.id + "-" + digits(shard) + "-" + digits(position)
	e.subject, e.word = f.word(), f.word()
	if word, ofOrder := orderWords[e.word]; ofOrder {
		e.readOrder(&f, word)
	} else {
		e.readSKU(&f)
	}
	return e, f.check("an event's record")
}

// readOrder reads "<marks> <lines, or = for the order's> <request> <order>".
func (e *entry) readOrder(f *fields, word orderWord) {
	buyer, orderID, _ := strings.Cut(e.subject, ":")
	e.Kind, e.Buyer, e.OrderID = word.kind, unescape(buyer), unescape(orderID)
	e.marks, e.rawLines = f.word(), f.word()
	if request := f.word(); e.Kind == KindReturned {
		e.RequestID = unescape(request)
	}
	e.rawOrder = f.rest
	e.order = f.record()
	if e.order.isMarker() {
		e.Kind = KindBarred
	}
	e.ExpiresAt = e.order.receipt(false).ExpiresAt

	e.Lines = e.order.lines
	if e.rawLines != "=" {
		var ok bool
		e.Lines, ok = parseLines(e.rawLines)
		f.bad = f.bad || !ok
	}
	if f.bad = f.bad || len(e.marks) < len(e.Lines); f.bad || word.level == (Level{}) {
		return
	}
	for i, line := range e.Lines {
		if per := word.level; e.marks[i] != markGone {
			e.Changes = append(e.Changes, Change{line.SKU, Level{per.Available * line.Units, per.Held * line.Units, per.Sold * line.Units}})
		}
	}
}

func (e *entry) readSKU(f *fields) {
	var units int64
	var change Level
	switch e.word {
	case "created":
		e.Kind, units, e.definition = KindCreated, f.int(), f.definition()
		change.Available = units
	case "adjusted":
		e.Kind, units, e.RequestID = KindAdjusted, f.int(), unescape(f.word())
		change.Available = units
	case "defined":
		e.Kind, e.definition = KindRules, f.definition()
	case "deleted":
		stocked, held, sold := f.int(), f.int(), f.int()
		e.Kind, change = KindDeleted, Level{held + sold - stocked, -held, -sold}
	case "repaired":
		e.Kind, units = KindRepaired, f.int()+f.int()+f.int()
	default:
		f.bad = true
	}
	e.Lines = []Line{{unescape(e.subject), units}}
	if change != (Level{}) {
		e.Changes = []Change{{e.Lines[0].SKU, change}}
	}
}

// unpack appends the events of one journal entry, "<events so far> <time>" and a
// line for each, and returns the cursor after it. A line with only a subject
// repeats the rest of the line before.
func (sh *shard) unpack(events []Event, position, text string) ([]Event, string, error) {
	header, body, _ := strings.Cut(text, "\n")
	f := fields{rest: position + " " + header}
	next, count, at := f.int(), f.word(), f.word()
	if err := f.check("a journal entry"); err != nil {
		return nil, "", err
	}
	prefix, rest := sh.site.String()+" "+digits(sh.index)+" ", ""
	for line := range strings.Lines(body) {
		subject, tail, complete := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if complete {
			rest = tail
		}
		e, err := parseEntry(prefix + digits(next) + " " + at + " " + subject + " " + rest)
		if err != nil {
			return nil, "", err
		}
		events, next = append(events, e.Event), next+1
	}
	return events, position + " " + count, nil
}
