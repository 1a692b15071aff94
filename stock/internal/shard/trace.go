package shard

import (
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Trace is what a command that succeeded left on its shard, or relied on.
type Trace struct {
	Shard int
	// Changed is set if losing the command's writes could give a wrong answer.
	Changed bool
	// Saw is a position that the shard had reached, if the answer rests on that.
	Saw int64
	// Entry is "<position> <text>" of the journal entry that the command wrote, or "".
	// A command that recalled events has an entry for each, with entrySeparator between.
	Entry string
}

const entrySeparator = "\f"

// Trace reads a command's trace from its reply. It is quick.
func (set *Set) Trace(c *command.Command, reply *rueidis.RedisResult) Trace {
	message, _ := reply.ToMessage()
	parts := items(message, 3)
	var t Trace
	switch c.Script {
	case placeScript:
		t.wrote(parts)
		for _, answer := range parts[3:] {
			if order, found := strings.CutPrefix(Text(answer), ReplyFound+" "); found {
				f := record.Fields{Rest: order}
				f.Word() // the state
				t.Saw = max(t.Saw, f.Int())
			}
		}
	case orderChangeScript, amendScript:
		t.wrote(parts)
	case recallScript:
		t.Entry = strings.Join(Texts(message), entrySeparator)
		_, t.Entry, _ = strings.Cut(t.Entry, entrySeparator) // the letters come first
	case orderReadScript:
		// An order does not say when it last changed, so the answer may rest on all up to now.
		state, _ := record.ParseShard(Text(parts[2]))
		t.Saw = state.Position
	case ownedScript:
		if c.Durable { // a Create goes by it, and leaves out the SKUs that exist
			state, _ := record.ParseShard(Text(items(parts[0], 1)[0]))
			t.Saw = state.Position
		}
	case CreateScript, DefineScript, InspectScript, AdjustScript, CountScript, GiveScript, RemoveScript, RepairScript, moveScript:
		// With any other answer, it has at most applied notes.
		switch word := Text(parts[2]); {
		case word == AnswerRepeat && c.Script == RepairScript:
			// A share does not say when it was repaired, so the answer may rest on all up to now.
			state, _ := record.ParseShard(Text(parts[3]))
			t.Saw = state.Position
		case word == AnswerRepeat:
			t.repeated(parts)
		case word == AnswerDone && (c.Script != GiveScript || c.Args[3] != ""):
			t.wrote(parts)
		}
	case PauseScript:
		t.wrote(parts)
	case RelayReadScript:
		if Text(parts[0]) == "entries" {
			t.Saw, _ = parts[len(parts)-2].AsInt64()
		}
	}
	t.Shard = slices.IndexFunc(set.All, func(sh *Shard) bool { return strings.HasPrefix(c.Keys[0], sh.Keys.Prefix) })
	return t
}

// wrote reads what commit in lua/shard.lua returned, with which a reply begins.
func (t *Trace) wrote(reply []rueidis.RedisMessage) {
	position, entry := Text(reply[0]), Text(reply[1])
	t.Changed = position != ""
	if entry != "" {
		t.Entry = position + " " + entry
	}
}

// repeated reads the reply to a call that finds its work done.
//
// The reply to the first call may have been lost, and then no instance remembers it. This
// caller goes on as if it had done the work: it sells the new units, or puts those that it
// has moved on sale in another Redis. So it must be able to hand the event back.
func (t *Trace) repeated(reply []rueidis.RedisMessage) {
	t.wrote(reply)
	position := record.Fields{Rest: Text(reply[0])}
	t.Changed, t.Saw = false, position.Int()
}

// Records returns the events of a Trace's Entry.
func (sh *Shard) Records(entries string) (events []record.Event, err error) {
	for entry := range strings.SplitSeq(entries, entrySeparator) {
		position, text, _ := strings.Cut(entry, " ")
		events, _, err = record.Unpack(events, sh.Set.Identity, sh.Index, position, text)
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}
