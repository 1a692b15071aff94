package record

import "strings"

// These are extra words of a definition.
const (
	// While a share has "pause=<time>", it sells only to an order with a Pass. The time is
	// until when a count may keep the pause, or 0 if the pause is not a count's.
	wordPause = "pause"
	// "turn=<time>" is until when one order may take the last units in stock undisturbed.
	wordTurn = "turn"
	// "back=<units>" is how far below zero the SKU may sell. On an order, "back=<lines>"
	// has the units that were sold so.
	wordBack = "back"
)

// extraWord returns the text of one extra word, or "".
func extraWord(extra, name string) string {
	_, rest, _ := strings.Cut(extra, " "+name+"=")
	text, _, _ := strings.Cut(rest, " ")
	return text
}

// withWord sets one extra word, or removes it if the text is empty.
func withWord(extra, name, text string) string {
	extra = strings.Replace(extra, " "+name+"="+extraWord(extra, name), "", 1)
	if text == "" {
		return extra
	}
	return extra + " " + name + "=" + text
}

// Paused reports whether the SKU is being counted, or may be below zero.
func (d Definition) Paused() bool { return extraWord(d.Extra, wordPause) != "" }

// Lending reports whether the SKU is paused, and not for a count. Only then may it give Passes.
func (d Definition) Lending() bool { return extraWord(d.Extra, wordPause) == "0" }

// Pause returns the next version of the definition, which is Lending.
func (d Definition) Pause() Definition { return d.withPause("0") }

// Resume returns the next version of the definition, which is not paused.
func (d Definition) Resume() Definition { return d.withPause("") }

func (d Definition) withPause(text string) Definition {
	d.Version++
	d.Extra = withWord(withWord(d.Extra, wordTurn, ""), wordPause, text)
	return d
}

// BackorderLimit returns how many units below zero the SKU may sell.
func (d Definition) BackorderLimit() int64 {
	return (&Fields{Rest: extraWord(d.Extra, wordBack)}).Int()
}

// SetBackorderLimit changes what BackorderLimit returns.
func (d *Definition) SetBackorderLimit(units int64) {
	text := ""
	if units > 0 {
		text = Digits(units)
	}
	d.Extra = withWord(d.Extra, wordBack, text)
}

// BackorderWord returns what follows NewOrderText for an order with back-ordered lines.
func BackorderWord(lines []Line) string {
	if len(lines) == 0 {
		return ""
	}
	return withWord("", wordBack, FormatLines(lines))
}

// Backordered returns the units that were taken below zero, as far as the order still has them.
func (r Order) Backordered() (lines []Line) {
	text := extraWord(r.Extra, wordBack)
	if text == "" {
		return nil
	}
	first, _ := parseLines(text)
	for _, line := range first {
		line.Units = min(line.Units, UnitsOf(r.Lines, line.SKU))
		if line.Units > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

// Pass lets one order take a line from a share that is paused.
type Pass struct {
	SKU                 string
	Generation, Version int64 // it is void under any other definition
	Overdraft           int64 // how far below zero the share may go
	Backordered         int64 // how many of the line's units do not exist
}
