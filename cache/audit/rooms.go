package audit

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/rueidis"
)

const checkRooms = "waiting rooms"

// roomState matches the one key that a room has even with an empty line. Its group is the
// escaped SKU. Package stock/gate/internal/line has the formats.
var roomState = regexp.MustCompile(`:r:\{[^:]*:([^{}]*)\}:v1:state$`)

// roomQuestions measures a room's line against its MaxWaiting.
func (a *auditor) roomQuestions(k *key) []question {
	groups := roomState.FindStringSubmatch(k.id)
	if groups == nil {
		return nil
	}
	sku, err := url.QueryUnescape(groups[1])
	if err != nil {
		return nil
	}
	line := Backlog{Of: "gate:" + k.name + " room " + shown(sku)}
	return []question{
		{checkRooms, []string{"ZCARD", strings.TrimSuffix(k.id, "state") + "line"}, func(answer rueidis.RedisResult) {
			line.Waiting, _ = answer.AsInt64()
			a.noteLine(line)
		}},
		{checkRooms, []string{"HGETALL", k.id}, func(answer rueidis.RedisResult) {
			state, _ := answer.AsStrMap()
			if most := numberIn(state["most"]); most > 0 && line.Waiting >= most {
				a.findings.add(Finding{Kind: RoomFull, Subject: line.Of,
					Problem: fmt.Sprintf("Its line is full at %s, so newcomers are turned away.", count(most)),
					Advice:  "If the line does not move, read the Room's log. If more should wait, raise MaxWaiting."}, most)
			}
		}},
	}
}

// noteLine keeps the longest lines. They have a list of their own, so that they crowd out no journal.
func (a *auditor) noteLine(line Backlog) {
	a.lines = slices.DeleteFunc(a.lines, func(b Backlog) bool { return b.Of == line.Of }) // SCAN may return a key twice
	a.lines = append(a.lines, line)
	slices.SortFunc(a.lines, func(a, b Backlog) int { return cmp.Or(cmp.Compare(b.Waiting, a.Waiting), cmp.Compare(a.Of, b.Of)) })
	a.lines = a.lines[:min(len(a.lines), maxListed)]
}
