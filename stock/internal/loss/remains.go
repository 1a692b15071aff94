package loss

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

const (
	// page is how many events one command stores or reads.
	page = 1000
	// entryPage is how many journal entries one command reads. Each has up to 255 events.
	entryPage = 64
)

// Remains is what lies beside a shard after a loss. Its keys share the shard's slot but
// not its prefix, so a restore can clear the shard and keep them.
type Remains struct {
	State  string // a string: the shard's state when it was closed
	Events string // a sorted set of the records that a consumer may lack, by position
	Doubts string // a sorted set: see lua/doubt.lua

	shard *shard.Shard
}

// Of returns a shard's remains.
func Of(sh *shard.Shard) Remains {
	store := record.StorePrefix(sh.Config.Name)
	prefix := store + "lost:" + strings.TrimPrefix(sh.Keys.Prefix, store)
	return Remains{State: prefix + "state", Events: prefix + "events", Doubts: prefix + "doubts", shard: sh}
}

// Close closes the shard, and keeps the events for its restore.
func (r Remains) Close(ctx context.Context, events ...record.Event) error {
	keys := []string{r.shard.Keys.State, r.State, r.Events}
	closed := record.ShardState{Identity: r.shard.Set.Identity, Status: record.StatusClosed}.String()
	for {
		some := events[:min(len(events), page)]
		args := append([]string{closed}, scored(some)...)
		_, err := r.shard.Reads.Urgent().Do(ctx, closeScript.Call(keys, args...))
		events = events[len(some):]
		if err != nil || len(events) == 0 {
			return err
		}
	}
}

// scored returns the events as the arguments of ZADD.
func scored(events []record.Event) []string {
	args := make([]string, 0, 2*len(events))
	for _, e := range events {
		args = append(args, record.Digits(e.Position), e.Record)
	}
	return args
}

// ClosedState returns the state that the shard had when it was closed. It is zero if
// the shard was wiped, or a restore has begun to clear it.
func (r Remains) ClosedState(ctx context.Context) (record.ShardState, error) {
	reply, err := r.shard.Reads.Do(ctx, shard.Plain("GET", r.State))
	if err != nil || shard.Text(reply) == "" {
		return record.ShardState{}, err
	}
	return record.ParseShard(shard.Text(reply))
}

// Keep adds events to those that were handed back.
func (r Remains) Keep(ctx context.Context, events []record.Event) error {
	for some := range slices.Chunk(events, page) {
		if _, err := r.shard.Writes.Do(ctx, shard.Plain("ZADD", r.Events, scored(some)...)); err != nil {
			return err
		}
	}
	return nil
}

// KeepJournal keeps the events that are still in the shard's journal.
func (r Remains) KeepJournal(ctx context.Context) error {
	sh := r.shard
	for from := "-"; ; {
		reply, err := sh.Reads.Do(ctx, shard.Plain("XRANGE", sh.Keys.Journal, from, "+", "COUNT", record.Digits(entryPage)))
		if err != nil {
			return err
		}
		entries, err := reply.AsXRange()
		if err != nil || len(entries) == 0 {
			return err
		}
		var events []record.Event
		for _, entry := range entries {
			position, _, _ := strings.Cut(entry.ID, "-")
			events, _, err = record.Unpack(events, sh.Set.Identity, sh.Index, position, entry.FieldValues[record.FormatVersion])
			if err != nil {
				return err
			}
			from = position + "-1"
		}
		if err := r.Keep(ctx, events); err != nil {
			return err
		}
	}
}

// Kept lists the kept events by position. It ends after the first error.
func (r Remains) Kept(ctx context.Context) iter.Seq2[record.Entry, error] {
	return func(yield func(record.Entry, error) bool) {
		for after := int64(0); ; {
			reply, err := r.shard.Reads.Do(ctx, shard.Plain("ZRANGEBYSCORE", r.Events, "("+record.Digits(after), "+inf", "LIMIT", "0", record.Digits(page)))
			if err != nil {
				yield(record.Entry{}, err)
				return
			}
			records := shard.Texts(reply)
			for _, raw := range records {
				e, err := record.ParseEntry(raw)
				e.Kept = true
				if !yield(e, err) || err != nil {
					return
				}
				after = e.Position
			}
			if len(records) < page {
				return
			}
		}
	}
}
