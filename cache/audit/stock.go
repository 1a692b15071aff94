package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

const (
	// maxStockKeys bounds the shards and other keys of stores that are kept in mind.
	maxStockKeys = 16_384
	// longBacklog is how many events a consumer may have waiting before a sale.
	longBacklog = 10_000
)

// stores is what the scan has seen of stock. Package stock/internal/record has the formats.
type stores struct {
	byName map[string]*store
	keys   int
}

type store struct {
	name        string
	id          string // from its meta key; empty if that was not read, or the store is not open
	size        int    // the number of shards that it should have
	shards      map[string]*shard
	deadLetters map[string]int64 // by key
}

type shard struct {
	node                      *node
	prefix, storeID, status   string
	journaled                 bool
	position, events, trimmed int64
	// cursors has the events that each consumer has taken, and is nil if they could not be read.
	cursors map[string]int64
	idle    []string // consumers that had events waiting, and have taken none since
}

func (s *store) subject() string { return "stock:" + s.name }

func (s *store) all() []*shard { return slices.Collect(maps.Values(s.shards)) }

func (s *stores) named(name string) *store {
	if s.byName[name] == nil {
		name = strings.Clone(name)
		s.byName[name] = &store{name: name, shards: map[string]*shard{}, deadLetters: map[string]int64{}}
	}
	return s.byName[name]
}

func (s *stores) sorted() []*store {
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *store) int { return strings.Compare(a.name, b.name) })
}

func wordsOf(answer rueidis.RedisResult) []string {
	line, _ := answer.ToString()
	return strings.Fields(line)
}

func numberIn(word string) int64 {
	number, _ := strconv.ParseInt(word, 10, 64)
	return number
}

// stockQuestions reads those of a store's keys that say how it is.
func (a *auditor) stockQuestions(n *node, k *key) []question {
	meta := k.id == k.prefix+"meta"
	if !meta && k.part != "shard" && k.part != "dead:" {
		return nil
	}
	if a.stores.keys++; a.stores.keys > maxStockKeys {
		a.skip(checkJournals, "", "there are too many stores and shards")
		return nil
	}
	s := a.stores.named(k.name)
	switch {
	case meta:
		return []question{{checkJournals, []string{"GETRANGE", k.id, "0", "255"}, func(answer rueidis.RedisResult) {
			if words := wordsOf(answer); len(words) == 5 && words[4] == "open" {
				s.id, s.size = words[1], int(numberIn(words[2]))
			}
		}}}
	case k.part == "dead:":
		return []question{{checkJournals, []string{"ZCARD", k.id}, func(answer rueidis.RedisResult) { s.deadLetters[k.id], _ = answer.AsInt64() }}}
	}
	return []question{{checkJournals, []string{"GETRANGE", k.id, "0", "255"}, func(answer rueidis.RedisResult) {
		words := wordsOf(answer)
		if len(words) != 9 || !slices.Contains([]string{"v1", "v1+", "v2"}, words[0]) {
			a.skip(checkJournals, n.Addr, shown(k.id)+" has an unknown format")
			return
		}
		s.shards[k.id] = &shard{
			node: n, prefix: strings.TrimSuffix(k.id, "shard"), storeID: words[1], journaled: words[3] == "1", status: words[4],
			position: numberIn(words[6]), events: numberIn(words[7]), trimmed: numberIn(words[8]),
		}
	}}}
}

// cursorQuestion reads a shard's consumers. The first time it notes those with events waiting,
// and later it strikes off those that have moved on.
func (sh *shard) cursorQuestion() question {
	return question{checkJournals, []string{"HGETALL", sh.prefix + "consumers"}, func(answer rueidis.RedisResult) {
		stored, _ := answer.AsStrMap()
		cursors := map[string]int64{}
		for consumer, cursor := range stored {
			if _, taken, active := strings.Cut(cursor, " "); active {
				cursors[consumer] = numberIn(taken)
			}
		}
		if sh.cursors == nil {
			sh.cursors, sh.idle = cursors, slices.Collect(maps.Keys(cursors))
		}
		sh.idle = slices.DeleteFunc(sh.idle, func(consumer string) bool {
			taken, active := cursors[consumer]
			return !active || taken != sh.cursors[consumer] || taken >= sh.events
		})
	}}
}

// watchConsumers gives each consumer that has events waiting a RedisTimeout to take some.
// One look could not tell a busy consumer from one that nobody runs.
func (a *auditor) watchConsumers(ctx context.Context) {
	a.watch(ctx, a.cfg.RedisTimeout, func(n *node, first, _ bool) (bool, error) {
		var watched []*shard
		var questions []question
		for _, s := range a.stores.byName {
			for _, sh := range s.shards {
				if sh.node == n && sh.journaled && sh.status == "open" && (first || len(sh.idle) > 0) {
					watched, questions = append(watched, sh), append(questions, sh.cursorQuestion())
				}
			}
		}
		err := a.ask(ctx, n, questions...)
		return slices.ContainsFunc(watched, func(sh *shard) bool { return len(sh.idle) > 0 }), err
	})
}

// sawAllKeys reports whether a key that the scan did not meet is not there.
func (a *auditor) sawAllKeys() bool {
	hidden := func(s Skipped) bool {
		return slices.Contains([]string{checkJournals, "keys that moved", "the other primaries"}, s.Check)
	}
	return !slices.ContainsFunc(a.report.NotChecked, hidden) && !slices.ContainsFunc(a.nodes, func(n *node) bool { return !n.scanned })
}

// lostShards counts those that refuse their buyers.
func (s *store) lostShards(sawAll bool) int {
	lost := 0
	for _, sh := range s.shards {
		if sh.status == "closed" || sh.status == "restoring" || s.id != "" && sh.storeID != s.id {
			lost++
		}
	}
	if sawAll {
		lost += max(s.size-len(s.shards), 0)
	}
	return lost
}

func (a *auditor) judgeStores() {
	sawAll := a.sawAllKeys()
	for _, s := range a.stores.sorted() {
		if lost := s.lostShards(sawAll); lost > 0 {
			a.risk(Finding{Kind: LostShards, Serious: true, Subject: s.subject(),
				Problem: fmt.Sprintf("Redis has lost changes to %d of its %d shards, which refuse their buyers.", lost, max(s.size, len(s.shards))),
				Advice:  "A running Ledger restores them by itself. Without one, call Restore, or Reopen to accept what Redis has now.",
			}, int64(lost))
		}
		a.judgeJournal(s)

		var letters int64
		for _, n := range s.deadLetters {
			letters += n
		}
		if letters > 0 {
			a.risk(Finding{Kind: DeadLetters, Subject: s.subject(),
				Problem: fmt.Sprintf("Its consumers have refused and set aside events: %s.", count(letters)),
				Advice:  "Mend what DeadLetters reports, and call ReplayDeadLetters."}, letters)
		}
	}
}

func (a *auditor) judgeJournal(s *store) {
	var (
		waiting, idle     = map[string]int64{}, map[string]bool{}
		unread, unwritten bool
	)
	for _, sh := range s.shards {
		// The stream's length would not do, since an entry is a whole batch.
		if backlog := sh.events - sh.trimmed; backlog > a.cfg.MaxBacklog/2 {
			a.findings.add(Finding{
				Kind: OverLimit, Serious: backlog >= a.cfg.MaxBacklog, Node: sh.node.Addr, Subject: shown(sh.prefix + "journal"),
				Problem: fmt.Sprintf("%s events are undelivered. At %s the shard refuses orders.", count(backlog), count(a.cfg.MaxBacklog)),
				Advice:  "Run a Relay for every consumer, or remove a consumer that is no longer used.",
			}, backlog)
		}
		unwritten = unwritten || !sh.journaled
		unread = unread || sh.cursors != nil && len(sh.cursors) == 0
		for consumer, taken := range sh.cursors {
			waiting[consumer] += max(sh.events-taken, 0)
			idle[consumer] = idle[consumer] || slices.Contains(sh.idle, consumer)
		}
	}

	if unwritten {
		a.findings.add(Finding{Kind: NoJournal, Subject: s.subject(),
			Problem: "Its orders are only in Redis. After a loss it stops selling, and cannot be restored.",
			Advice:  "For the next sale, open the store through stock/ledger."}, 0)
	}
	if unread {
		a.risk(Finding{Kind: JournalBehind, Subject: s.subject(),
			Problem: "Its journal has no consumer, so no order reaches a database, and the journal only grows.",
			Advice:  "Open the store through stock/ledger, or call AddConsumer and run Relay."}, 0)
	}
	for _, consumer := range slices.Sorted(maps.Keys(waiting)) {
		events := waiting[consumer]
		f := Finding{Kind: JournalBehind, Subject: s.subject() + " consumer " + shown(consumer)}
		a.noteBacklog(f.Subject, events)
		switch {
		case idle[consumer]:
			f.Problem = fmt.Sprintf("It took no event from a shard within %v, and has %s waiting.", a.cfg.RedisTimeout, count(events))
			f.Advice = "Start its Ledger or Relay, or read in its log why it fails. If it is no longer used, call RemoveConsumer."
		case events > longBacklog:
			f.Problem = fmt.Sprintf("It is working, but has %s events waiting.", count(events))
			f.Advice = "Let it catch up. If it does not, speed up its handler or its database."
		default:
			continue
		}
		a.risk(f, events)
	}
}

func (a *auditor) noteBacklog(of string, waiting int64) {
	if len(a.report.Backlogs) < maxListed {
		a.report.Backlogs = append(a.report.Backlogs, Backlog{Of: of, Waiting: waiting})
	}
}
