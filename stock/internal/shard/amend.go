package shard

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// AmendCall is one attempt to give a hold new lines.
type AmendCall struct {
	Key, ID string
	Hold    record.Order
	Raw     string // the hold as it was read
	Lines   []record.Line
	Notes   []Note
}

// amendPlan is an amendment as lua/order_amend.lua reads it.
type amendPlan struct {
	Before   string      `json:"before"` // the hold's record
	Position int64       `json:"position"`
	Deadline int64       `json:"deadline"`
	After    string      `json:"after"` // the new record, from the lines on
	Event    string      `json:"event"` // the old lines and the amendment's ID
	Lines    []amendLine `json:"lines"` // one for each share, sorted by SKU
}

type amendLine struct {
	Had   int64  `json:"had"`
	Mark  string `json:"mark,omitempty"` // the one that it had
	Wants int64  `json:"wants"`
}

// Amend sends an amendment behind its notes. The answer is ReplyDone, ReplyStale, or
// one that a new order gets when it is not accepted.
func (sh *Shard) Amend(ctx context.Context, call *AmendCall) (*Reply, error) {
	if err := fault.Ended(ctx); err != nil {
		return nil, err
	}
	sh.finder.Batches.Add(1)
	var notes []Call
	for _, script := range sh.noteScripts([]*OrderCall{{Notes: call.Notes}}) {
		notes = append(notes, sh.Writes.Start(script))
	}
	reply, err := sh.Writes.Start(sh.amendScript(call)).wait(ctx)
	var notesErr error
	for _, note := range notes {
		_, failed := note.wait(ctx)
		notesErr = cmp.Or(notesErr, fault.TookNothing(failed))
	}
	if err != nil {
		return nil, err
	}

	parts := items(reply, 4)
	now, err := parts[2].AsInt64()
	if err != nil {
		return nil, Unexpected(Text(parts[2]))
	}
	r, err := parseReply(Text(parts[3]), now)
	if r.Word == ReplyShort || r.Word == ReplyRate {
		err = cmp.Or(err, notesErr)
	}
	return &r, err
}

func (sh *Shard) amendScript(call *AmendCall) command.Command {
	hold, bySKU := call.Hold, map[string]amendLine{}
	for i, line := range hold.Lines {
		bySKU[line.SKU] = amendLine{Had: line.Units, Mark: hold.Marks[i : i+1]}
	}
	for _, line := range call.Lines {
		known := bySKU[line.SKU]
		known.Wants = line.Units
		bySKU[line.SKU] = known
	}

	const wordsBeforeLines = 5
	plan := amendPlan{
		Before: call.Raw, Position: hold.Position, Deadline: hold.Deadline,
		After: strings.SplitN(hold.Amended(call.ID, call.Lines).String(), " ", wordsBeforeLines+1)[wordsBeforeLines],
		Event: record.FormatLines(hold.Lines) + " " + record.Escape(call.ID),
	}
	k := &sh.Keys
	var shares, buyers []string
	for _, sku := range slices.Sorted(maps.Keys(bySKU)) {
		plan.Lines = append(plan.Lines, bySKU[sku])
		shares, buyers = append(shares, k.Share(record.Escape(sku))), append(buyers, k.Buyers(record.Escape(sku)))
	}
	text, _ := json.Marshal(plan) // it has only numbers and escaped text
	keys := slices.Concat([]string{k.State, k.Journal, call.Key}, shares, buyers)
	return sh.Script(amendScript, keys, record.Digits(sh.Config.MaxBacklog), string(text))
}
