package record

import (
	"strings"
	"time"
)

// Kind says what an Event records.
type Kind string

// The kinds of event, which package stock describes.
const (
	KindSold      Kind = "sold"
	KindHeld      Kind = "held"
	KindExtended  Kind = "extended"
	KindAmended   Kind = "amended"
	KindPinned    Kind = "pinned"
	KindConfirmed Kind = "confirmed"
	KindCancelled Kind = "cancelled"
	KindExpired   Kind = "expired"
	KindReturned  Kind = "returned"
	KindBarred    Kind = "barred"

	KindCreated  Kind = "created"
	KindAdjusted Kind = "adjusted"
	KindCounted  Kind = "counted"
	KindRules    Kind = "rules"
	KindDeleted  Kind = "deleted"
	KindRepaired Kind = "repaired"
)

// Event has the fields of stock.Event, which describes them.
type Event struct {
	ID   string
	Kind Kind
	At   time.Time

	Buyer, OrderID string
	Lines          []Line
	Changes        []Change
	ExpiresAt      time.Time
	RequestID      string
	Payload        string

	Shard    int
	Position int64
	Record   string
}

// Change is what an event adds to one SKU's Level. Its numbers can be negative.
type Change struct {
	SKU string
	Level
}

// Entry is an event with all that its record holds.
//
// A record is "<identity> <shard> <position> <time> <subject> <word> ...". The
// subject is an order or a SKU, and each script that emits an event shows the rest.
type Entry struct {
	Event
	Store   Identity
	Subject string
	Word    string
	Kept    bool // it comes from beside a lost shard, and not from a database

	Order     Order // as the event left it
	RawOrder  string
	Marks     string // one for each of Lines
	RawLines  string
	recounted []Line // by an amendment

	Definition Definition
	Move       Move
}

// orderWord says what an order's event does for each unit of its lines.
type orderWord struct {
	kind    Kind
	level   Level
	counted int64 // toward the buyer's limit
}

var orderWords = map[string]orderWord{
	WordSold:      {KindSold, Level{Available: -1, Sold: 1}, 1},
	"held":        {KindHeld, Level{Available: -1, Held: 1}, 1},
	WordExtended:  {kind: KindExtended},
	WordAmended:   {kind: KindAmended},
	WordPinned:    {kind: KindPinned},
	WordConfirmed: {KindConfirmed, Level{Held: -1, Sold: 1}, 0},
	WordCancelled: {KindCancelled, Level{Available: 1, Held: -1}, -1},
	WordUndone:    {KindCancelled, Level{Available: 1, Sold: -1}, -1},
	WordExpired:   {KindExpired, Level{Available: 1, Held: -1}, -1},
	WordReturned:  {KindReturned, Level{}, -1},
	WordRestocked: {KindReturned, Level{Available: 1, Sold: -1}, -1},
}

// ParseEntry reads an event's record.
func ParseEntry(raw string) (Entry, error) {
	f := Fields{Rest: raw}
	e := Entry{Store: f.Identity()}
	shard, position := f.Int(), f.Int()
	f.bad = f.bad || shard < 0 || shard >= int64(e.Store.Shards)
	e.Event = Event{Shard: int(shard), Position: position, At: FromMillis(f.Int()), Record: raw}
	e.ID = e.Store.ID + "-" + Digits(shard) + "-" + Digits(position)
	e.Subject, e.Word = f.Word(), f.Word()
	if word, ofOrder := orderWords[e.Word]; ofOrder {
		e.readOrder(&f, word)
	} else {
		e.readSKU(&f)
	}
	return e, f.Check("an event's record")
}

// readOrder reads "<marks> <lines, or = for the order's> <request> <order>".
func (e *Entry) readOrder(f *Fields, word orderWord) {
	buyer, orderID, _ := strings.Cut(e.Subject, ":")
	e.Kind, e.Buyer, e.OrderID = word.kind, Unescape(buyer), Unescape(orderID)
	e.Marks, e.RawLines = f.Word(), f.Word()
	if request := f.Word(); e.Kind == KindReturned || e.Kind == KindAmended {
		e.RequestID = Unescape(request)
	}
	e.RawOrder = f.Rest
	e.Order = f.Order()
	if e.Order.IsMarker() {
		e.Kind = KindBarred
	}
	e.ExpiresAt, e.Payload = e.Order.Receipt(false).ExpiresAt, e.Order.Payload

	e.Lines = e.Order.Lines
	if e.RawLines != "=" {
		var ok bool
		e.Lines, ok = parseLines(e.RawLines)
		f.bad = f.bad || !ok
	}
	f.bad = f.bad || len(e.Marks) < len(e.Lines)
	if !f.bad && e.Kind == KindAmended {
		e.readAmendment()
	}
	if f.bad || word.level == (Level{}) {
		return
	}
	for i, line := range e.Lines {
		if per := word.level; e.Marks[i] != markGone {
			e.Changes = append(e.Changes, Change{line.SKU, Level{per.Available * line.Units, per.Held * line.Units, per.Sold * line.Units}})
		}
	}
}

func (e *Entry) readSKU(f *Fields) {
	var units int64
	var change Level
	switch e.Word {
	case "created":
		e.Kind, units, e.Definition = KindCreated, f.Int(), f.definition()
		change.Available = units
	case "adjusted":
		e.Kind, units, e.RequestID = KindAdjusted, f.Int(), Unescape(f.Word())
		change.Available = units
	case string(KindSent), string(KindReceived), string(KindDelivered):
		change.Available = e.readMove(f)
		units = e.Move.Units
	case "counted":
		change.Available, units = f.Int(), f.Int()
		e.Kind, e.RequestID, e.Definition = KindCounted, Unescape(f.Word()), f.definition()
	case "defined":
		e.Kind, e.Definition = KindRules, f.definition()
	case "deleted":
		stocked, held, sold := f.Int(), f.Int(), f.Int()
		e.Kind, change = KindDeleted, Level{held + sold - stocked, -held, -sold}
	case "repaired":
		e.Kind, units = KindRepaired, f.Int()+f.Int()+f.Int()
	default:
		f.bad = true
	}
	e.Lines = []Line{{Unescape(e.Subject), units}}
	if change != (Level{}) {
		e.Changes = []Change{{e.Lines[0].SKU, change}}
	}
}

// Unpack appends the events of one journal entry, "<events so far> <time>" and a
// line for each, and returns the cursor after it. A line with only a subject
// repeats the rest of the line before.
func Unpack(events []Event, store Identity, shard int, position, text string) ([]Event, string, error) {
	header, body, _ := strings.Cut(text, "\n")
	f := Fields{Rest: position + " " + header}
	next, count, at := f.Int(), f.Word(), f.Word()
	if err := f.Check("a journal entry"); err != nil {
		return nil, "", err
	}
	prefix, rest := store.String()+" "+Digits(shard)+" ", ""
	for line := range strings.Lines(body) {
		subject, tail, complete := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if complete {
			rest = tail
		}
		e, err := ParseEntry(prefix + Digits(next) + " " + at + " " + subject + " " + rest)
		if err != nil {
			return nil, "", err
		}
		events = append(events, e.Event)
		next++
	}
	return events, position + " " + count, nil
}

// ReturnRequest is what Redis remembers of the return that an event records.
func (e *Entry) ReturnRequest() string { return ReturnRequest(e.Word == WordRestocked, e.RawLines) }
