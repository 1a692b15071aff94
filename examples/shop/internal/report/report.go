// Package report shows the demo's progress and prints what it measured.
package report

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// ErrBroken is returned for a report in which a promise was broken.
var ErrBroken = errors.New("a promise was broken")

// Section is the outcome of one scenario.
type Section struct {
	Title    string
	Columns  []string // headings of the figures; may be empty
	Rows     []Row
	Notes    []string
	Promises []Promise
}

// Row is a label followed by its figures.
type Row []string

// Promise is a claim of the library's that a scenario checked.
type Promise struct {
	Claim    string
	Evidence string
	Kept     bool
}

// Print writes the sections to w. It returns ErrBroken unless every promise
// was kept.
func Print(w io.Writer, sections []Section) error {
	var text strings.Builder
	var broken []string
	for _, section := range sections {
		section.format(&text)
		for _, promise := range section.Promises {
			if !promise.Kept {
				broken = append(broken, promise.Claim)
			}
		}
	}
	var verdict error
	if len(broken) > 0 {
		verdict = fmt.Errorf("%w: %s", ErrBroken, strings.Join(broken, "; "))
	} else {
		text.WriteString("\nEvery promise was kept.\n")
	}
	_, err := io.WriteString(w, text.String())
	return errors.Join(verdict, err)
}

func (s Section) format(text *strings.Builder) {
	fmt.Fprintf(text, "\n%s\n", s.Title)
	rows := s.Rows
	if len(s.Columns) > 0 {
		rows = append([]Row{append(Row{""}, s.Columns...)}, rows...)
	}
	for _, row := range rows {
		fmt.Fprintf(text, "  %-40s", row[0])
		for _, figure := range row[1:] {
			fmt.Fprintf(text, "%15s", figure)
		}
		text.WriteString("\n")
	}
	for _, note := range s.Notes {
		fmt.Fprintf(text, "  %s\n", note)
	}
	for _, promise := range s.Promises {
		verdict := "kept"
		if !promise.Kept {
			verdict = "BROKEN"
		}
		fmt.Fprintf(text, "  %-6s  %s (%s)\n", verdict, promise.Claim, promise.Evidence)
	}
}

// Count formats a number that is not negative, with commas between thousands.
func Count[N int | int64](n N) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Percent formats part as a share of whole.
func Percent(part, whole int64) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

// Millis formats a duration.
func Millis(d time.Duration) string {
	return fmt.Sprintf("%.2f ms", float64(d)/float64(time.Millisecond))
}

// Percentile formats the smallest sample that at least p percent of the
// samples do not exceed, for p from 1 to 100.
func Percentile(samples []time.Duration, p int) string {
	if len(samples) == 0 {
		return "-"
	}
	sorted := slices.Sorted(slices.Values(samples))
	return Millis(sorted[(len(sorted)*p+99)/100-1])
}
