package stock

import (
	"strconv"
	"strings"
	"time"
)

// fields reads words from a line of stored text, and remembers if one was amiss.
type fields struct {
	rest string
	bad  bool
}

func (f *fields) word() string {
	var word string
	word, f.rest, _ = strings.Cut(f.rest, " ")
	f.bad = f.bad || word == ""
	return word
}

func (f *fields) int() int64 {
	n, err := strconv.ParseInt(f.word(), 10, 64)
	f.bad = f.bad || err != nil
	return n
}

func (f *fields) expect(word string) { f.bad = f.word() != word || f.bad }

// lines reads "<SKU>:<units>,...", or "-" for none.
func (f *fields) lines() []Line {
	lines, ok := parseLines(f.word())
	f.bad = f.bad || !ok
	return lines
}

// done reports whether all was read, and read well.
func (f *fields) done() bool { return !f.bad && f.rest == "" }

func parseLines(text string) ([]Line, bool) {
	if text == "-" {
		return nil, true
	}
	lines := make([]Line, 0, strings.Count(text, ",")+1)
	for part := range strings.SplitSeq(text, ",") {
		name, digits, _ := strings.Cut(part, ":")
		units, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || name == "" {
			return nil, false
		}
		lines = append(lines, Line{SKU: unescape(name), Units: units})
	}
	return lines, true
}

func formatLines(lines []Line) string {
	text := make([]byte, 0, 64)
	for i, line := range lines {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(append(append(text, escape(line.SKU)...), ':'), line.Units, 10)
	}
	return string(text)
}

func digits[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func millis(d time.Duration) string { return digits(d.Milliseconds()) }

// Stored times are Unix milliseconds, and 0 for none.
func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
