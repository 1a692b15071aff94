package line

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
)

// id stands for a visitor: 96 bits of a hash, as text. Redis never sees the visitor's
// name, which may be a session's secret.
type id [16]byte

func idOf(visitor string) (v id) {
	sum := sha256.Sum256([]byte(visitor))
	base64.RawURLEncoding.Encode(v[:], sum[:12])
	return v
}

// These stand in an event in place of a rank.
const (
	unranked = -1 // the visitor's lot is not told yet
	placed   = -2 // the visitor was called, and only Redis can answer from now on
)

// totals describe the room after a step.
type totals struct {
	version int64
	calls   int64 // visitors who were ever called from the head of the line
	gone    int64 // those who left the line in another way
	freed   int64 // stays that have ended
	waiting int64
	placed  int64 // called or admitted now
}

// news is what one step has changed. As text it is "<previous> <totals>|<events>". An event
// is the id of one who is out of the room, or "<id><rank>:<due>" for one who has a place.
type news struct {
	previous int64 // the version before the step
	totals
	events []event
}

type event struct {
	visitor   id
	out       bool
	rank, due int64
}

var errUnreadable = errors.New("the waiting room's reply cannot be read")

func parseNews(text string) (news, error) {
	var n news
	head, events, whole := strings.Cut(text, "|")
	numbers := []*int64{&n.previous, &n.version, &n.calls, &n.gone, &n.freed, &n.waiting, &n.placed}
	fields := strings.Fields(head)
	if !whole || len(fields) != len(numbers) {
		return news{}, errUnreadable
	}
	for i, field := range fields {
		number, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return news{}, errUnreadable
		}
		*numbers[i] = number
	}
	for field := range strings.FieldsSeq(events) {
		e, ok := parseEvent(field)
		if !ok {
			return news{}, errUnreadable
		}
		n.events = append(n.events, e)
	}
	return n, nil
}

func parseEvent(text string) (e event, ok bool) {
	if copy(e.visitor[:], text) < len(e.visitor) {
		return e, false
	}
	text = text[len(e.visitor):]
	if text == "" {
		e.out = true
		return e, true
	}
	rank, due, _ := strings.Cut(text, ":")
	var badRank, badDue error
	e.rank, badRank = strconv.ParseInt(rank, 10, 64)
	e.due, badDue = strconv.ParseInt(due, 10, 64)
	return e, badRank == nil && badDue == nil
}
