package audit

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// slowCommand is one command's entries in the slow log.
type slowCommand struct {
	times   int64
	slowest time.Duration
	words   []string // of the slowest
}

// readSlowLog reports the commands of the last day that the server found slow.
func (a *auditor) readSlowLog(ctx context.Context, n *node) error {
	slow := map[string]slowCommand{}
	err := a.ask(ctx, n, question{"slow commands", []string{"SLOWLOG", "GET", "128"}, func(answer rueidis.RedisResult) {
		entries, _ := answer.ToArray()
		for _, entry := range entries {
			fields, _ := entry.ToArray() // an ID, the time, the microseconds taken, the command
			if len(fields) < 4 {
				continue
			}
			at, _ := fields[1].AsInt64()
			micros, _ := fields[2].AsInt64()
			words, _ := fields[3].AsStrSlice()
			if len(words) == 0 || time.Since(time.Unix(at, 0)) > day {
				continue
			}
			name, took := strings.ToUpper(words[0]), time.Duration(micros)*time.Microsecond
			c := slow[name]
			c.times++
			if took >= c.slowest {
				c.slowest, c.words = took, words
			}
			slow[name] = c
		}
	}})
	for name, c := range slow {
		f := Finding{Kind: SlowCommand, Subject: shown(name), Node: n.Addr,
			Problem: fmt.Sprintf("It took up to %.1f ms, with %s in the slow log of the last day.", c.slowest.Seconds()*1000, entries(c.times)),
			Advice:  "Every other client waits meanwhile. SLOWLOG GET shows who sent it; use SCAN, pages and UNLINK for big jobs."}
		// An argument may be a value or a password, so one is shown only if it is a key's name.
		at := 1
		if strings.HasPrefix(name, "EVAL") || strings.HasPrefix(name, "FCALL") {
			at = 3
		}
		if at < len(c.words) {
			ttl, err := a.send(ctx, n.client, pttl(c.words[at]))[0].AsInt64()
			if err == nil && ttl != ttlGone {
				f.Subject += " " + shown(c.words[at])
			}
		}
		a.findings.add(f, int64(c.slowest))
	}
	return err
}

func entries(n int64) string {
	if n == 1 {
		return "one entry"
	}
	return count(n) + " entries"
}
