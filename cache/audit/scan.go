package audit

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
)

const (
	// maxPage is the most keys in one round trip.
	maxPage = 250

	checkKeyMemory = "memory of keys"

	// PTTL's answers, and one for its refusal.
	ttlNone, ttlGone, ttlUnknown = -1, -2, -3
)

var lengthCommands = map[string]string{
	"string": "STRLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "hash": "HLEN", "stream": "XLEN",
}

// key is one key's measurements.
type key struct {
	class
	id     string
	ttl    int64  // in milliseconds
	memory int64  // by MEMORY USAGE; 0 if that is refused
	typ    string // this and length are left out for a small key
	length int64  // a string's bytes, or a collection's members

	hasDeadline bool // a lock that ends by a time in its value

	dropped, givenTTL bool // by a repair or its preview
}

// size is what a read would fetch. A string's memory would include the allocator's slack.
func (k *key) size() int64 {
	if k.typ == "string" && k.length > 0 {
		return k.length
	}
	return k.memory
}

func (k *key) members() int64 {
	if k.typ == "string" {
		return 0
	}
	return k.length
}

// bytes is the memory that the key takes, or the part of it that is known.
func (k *key) bytes() int64 {
	if k.memory == 0 {
		return int64(len(k.id)) + k.size()
	}
	return k.memory
}

// scan measures, repairs and judges every key of a primary.
func (a *auditor) scan(ctx context.Context, n *node) (err error) {
	n.scanned, err = a.walk(ctx, n, func(ids []string) (bool, error) {
		keys, err := a.measure(ctx, n, ids)
		if err != nil {
			return false, err
		}
		elapsed := time.Since(a.report.Started)
		err = a.repairPage(ctx, n, keys)
		var questions []question
		for _, k := range keys {
			n.Keys++
			a.noteExpiry(n, k, a.prefixes.add(k), elapsed)
			a.judgeKey(n, k)
			switch {
			case k.owner == ownerStock:
				questions = append(questions, a.stockQuestions(n, k)...)
			case k.owner == ownerHotkey && k.part == "ranking":
				questions = append(questions, a.rankingQuestions(k)...)
			case k.owner == ownerGate:
				questions = append(questions, a.roomQuestions(k)...)
			case k.owner == ownerCache && k.part == "debts":
				a.noteDebtor(n, k)
			}
		}
		if err != nil {
			return false, err
		}
		return true, a.ask(ctx, n, questions...)
	})
	return err
}

// walk hands visit a primary's keys, a page at a time and at the configured rate,
// for as long as it asks for more. It reports whether it reached the end.
func (a *auditor) walk(ctx context.Context, n *node, visit func(ids []string) (more bool, err error)) (bool, error) {
	pageSize := a.limiter.Burst()
	for cursor := uint64(0); ; {
		step := command.Command{Name: "SCAN", Args: []string{strconv.FormatUint(cursor, 10), "COUNT", strconv.Itoa(pageSize)}}
		found, err := a.send(ctx, n.client, step)[0].AsScanEntry()
		if refusal(err) {
			a.skip("keys", n.Addr, reasonOf(err))
			return false, nil
		}
		if err != nil {
			return false, err
		}
		// COUNT is only a hint. A step that finds nothing has still cost the server something.
		for ids, first := found.Elements, true; first || len(ids) > 0; first = false {
			page := ids[:min(len(ids), pageSize)]
			ids = ids[len(page):]
			if err := a.limiter.WaitN(ctx, max(len(page), 1)); err != nil {
				<-ctx.Done() // the limiter gives up a moment before a deadline
				return false, ctx.Err()
			}
			more, err := visit(page)
			if !more || err != nil {
				return false, err
			}
			a.done += int64(len(page))
			if a.cfg.Progress != nil {
				a.cfg.Progress(a.done, max(a.done, a.total))
			}
		}
		cursor = found.Cursor
		if cursor == 0 {
			return true, nil
		}
	}
}

// measure returns the keys that still exist. It asks for the length of big keys only,
// because that counts as a use of the key and would blunt LRU eviction.
func (a *auditor) measure(ctx context.Context, n *node, ids []string) ([]*key, error) {
	keys := make([]*key, len(ids))
	questions := make([]question, 0, 2*len(ids))
	for i, id := range ids {
		k := &key{class: classify(id), id: id, ttl: ttlUnknown}
		keys[i] = k
		questions = append(questions,
			question{"TTLs", []string{"PTTL", id}, into(&k.ttl)},
			question{checkKeyMemory, []string{"MEMORY", "USAGE", id}, into(&k.memory)})
	}
	if err := a.ask(ctx, n, questions...); err != nil {
		return nil, err
	}

	present, questions := keys[:0], questions[:0]
	for _, k := range keys {
		if k.ttl == ttlGone {
			continue
		}
		present = append(present, k)
		if k.memory == 0 || k.memory > min(a.cfg.WarnSize, maxMembers) {
			questions = append(questions, question{"lengths of keys", []string{"TYPE", k.id},
				func(answer rueidis.RedisResult) { k.typ, _ = answer.ToString() }})
		}
	}
	if err := a.ask(ctx, n, questions...); err != nil {
		return nil, err
	}

	questions = questions[:0]
	for _, k := range present {
		if k.owner == ownerLock && k.part == "" && k.ttl == ttlNone {
			questions = append(questions, question{"deadlines of locks", []string{"GETRANGE", k.id, "0", "255"}, func(answer rueidis.RedisResult) {
				holder, err := answer.ToString()
				// A lock that could not be read, or has been released since, is given the benefit of the doubt.
				k.hasDeadline = err != nil || holder == "" || len(strings.Fields(holder)) == 3
			}})
		}
		if name := lengthCommands[k.typ]; name != "" {
			questions = append(questions, question{"lengths of keys", []string{name, k.id}, into(&k.length)})
		}
	}
	return present, a.ask(ctx, n, questions...)
}
