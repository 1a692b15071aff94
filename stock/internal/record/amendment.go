package record

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
)

// WordAmended is the word of the event that gives a hold new lines. Where other events
// have the lines that they moved, it has those that it replaced, with their marks.
const WordAmended = "amended"

// Amendments is what an order remembers of its past lines: a digest of those that it was
// placed with, and ",<digest of the ID>:<digest of the lines>" for each amendment. It
// is empty until the first. Being part of the order, it lasts as long and is restored with it.
type Amendments string

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// Count returns the number of amendments.
func (a Amendments) Count() int { return strings.Count(string(a), ",") }

// Find reports whether there was an amendment with an ID, and whether it had these lines.
func (a Amendments) Find(id string, lines []Line) (known, same bool) {
	_, rest, known := strings.Cut(string(a), ","+digest(id)+":")
	return known, strings.HasPrefix(rest, digest(FormatLines(lines)))
}

// Amended returns the order with new lines. The script that writes it sets its position and marks.
func (r Order) Amended(id string, lines []Line) Order {
	if r.Amendments == "" {
		r.Amendments = Amendments(digest(FormatLines(r.Lines)))
	}
	r.Amendments += Amendments("," + digest(id) + ":" + digest(FormatLines(lines)))
	r.Lines, r.Extra = lines, withWord(r.Extra, "was", Digits(r.Position)) // for lua/recall.lua
	return r
}

// Answers reports whether the order has these lines, or was placed with them.
func (r Order) Answers(lines []Line) bool {
	return slices.Equal(r.Lines, lines) || r.Amendments != "" && strings.HasPrefix(string(r.Amendments), digest(FormatLines(lines)))
}

// Difference returns what must be added to the lines before, to get those after. It is sorted
// by SKU, and has no line of zero units.
func Difference(before, after []Line) []Line {
	units := map[string]int64{}
	for _, line := range before {
		units[line.SKU] -= line.Units
	}
	for _, line := range after {
		units[line.SKU] += line.Units
	}
	var difference []Line
	for sku, n := range units {
		if n != 0 {
			difference = append(difference, Line{sku, n})
		}
	}
	slices.SortFunc(difference, func(a, b Line) int { return strings.Compare(a.SKU, b.SKU) })
	return difference
}

// marked returns the lines whose marks meet a condition.
func marked(lines []Line, marks string, keep func(mark byte) bool) (kept []Line) {
	for i, line := range lines {
		if keep(marks[i]) {
			kept = append(kept, line)
		}
	}
	return kept
}

func isLive(mark byte) bool    { return mark != markGone }
func isCounted(mark byte) bool { return mark == MarkCounted }

// readAmendment finishes an entry whose Lines and Marks are still those that were replaced.
func (e *Entry) readAmendment() {
	replaced, marks := e.Lines, e.Marks
	e.Lines, e.Marks = e.Order.Lines, e.Order.Marks
	for _, line := range Difference(marked(replaced, marks, isLive), e.Lines) {
		e.Changes = append(e.Changes, Change{line.SKU, Level{Available: -line.Units, Held: line.Units}})
	}
	e.recounted = Difference(marked(replaced, marks, isCounted), marked(e.Lines, e.Marks, isCounted))
}

// Counts returns what an event adds to its buyer's count of each SKU. The units can be negative.
func (e *Entry) Counts() []Line {
	if e.Word == WordAmended || e.OrderID == "" {
		return e.recounted
	}
	counts := marked(e.Lines, e.Marks, isCounted)
	for i := range counts {
		counts[i].Units *= orderWords[e.Word].counted
	}
	return counts
}
