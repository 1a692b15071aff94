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
	Entry string
}

// Trace reads a command's trace from its reply. It is quick.
func (set *Set) Trace(c *command.Command, reply *rueidis.RedisResult) Trace {
	message, _ := reply.ToMessage()
	parts := items(message, 1)
	var t Trace
	switch c.Script {
	case ordersScript:
		t.Changed = slices.ContainsFunc(parts, func(part rueidis.RedisMessage) bool {
			return part.IsInt64() || strings.HasPrefix(Text(part), ReplyDone)
		})
	case CreateScript, DefineScript, AdjustScript, GiveScript, RemoveScript, RepairScript:
		t.Changed = Text(parts[0]) == AnswerDone
	case RelayReadScript:
		if len(parts) > 2 {
			t.Saw, _ = parts[len(parts)-2].AsInt64()
		}
	}
	t.Shard = slices.IndexFunc(set.All, func(sh *Shard) bool { return strings.HasPrefix(c.Keys[0], sh.Keys.Prefix) })
	return t
}

// Records returns the events of a Trace's Entry.
func (sh *Shard) Records(entry string) ([]record.Event, error) {
	position, text, _ := strings.Cut(entry, " ")
	events, _, err := record.Unpack(nil, sh.Set.Identity, sh.Index, position, text)
	return events, err
}
