package record

import (
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Fields reads words from a line of stored text, and remembers if one was amiss.
type Fields struct {
	Rest string
	bad  bool
}

// Word reads up to the next space.
func (f *Fields) Word() string {
	var word string
	word, f.Rest, _ = strings.Cut(f.Rest, " ")
	f.bad = f.bad || word == ""
	return word
}

// Int reads a decimal number.
func (f *Fields) Int() int64 {
	n, err := strconv.ParseInt(f.Word(), 10, 64)
	f.bad = f.bad || err != nil
	return n
}

func (f *Fields) expect(word string) { f.bad = f.Word() != word || f.bad }

// Lines reads "<SKU>:<units>,...", or "-" for none.
func (f *Fields) Lines() []Line {
	lines, ok := parseLines(f.Word())
	f.bad = f.bad || !ok
	return lines
}

// extra reads the rest of an order or a definition: words of the form "<name>=<escaped text>",
// each with a space before it. Every change of the record keeps them. They are for what a
// reader may pass over, and anything else needs a new state, phase or format.
func (f *Fields) extra() string {
	if f.Rest == "" {
		return ""
	}
	extra := " " + f.Rest
	for f.Rest != "" {
		name, text, named := strings.Cut(f.Word(), "=")
		f.bad = f.bad || !named || name == "" || strings.ContainsFunc(name+text, func(r rune) bool { return r <= ' ' || r > '~' })
	}
	return extra
}

// Done reports whether all was read, and read well.
func (f *Fields) Done() bool { return !f.bad && f.Rest == "" }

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
		lines = append(lines, Line{SKU: Unescape(name), Units: units})
	}
	return lines, true
}

// FormatLines writes "<SKU>:<units>,...", or "-" for none.
func FormatLines(lines []Line) string { return string(appendLines(make([]byte, 0, 64), lines)) }

func appendLines(text []byte, lines []Line) []byte {
	if len(lines) == 0 {
		return append(text, '-')
	}
	for i, line := range lines {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, url.QueryEscape(line.SKU)...)
		text = append(text, ':')
		text = strconv.AppendInt(text, line.Units, 10)
	}
	return text
}

// Digits writes a number.
func Digits[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// Millis writes a duration in milliseconds.
func Millis(d time.Duration) string { return Digits(d.Milliseconds()) }

// toMillis returns a time as it is stored: Unix milliseconds, and 0 for none.
func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// FromMillis undoes toMillis.
func FromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}
