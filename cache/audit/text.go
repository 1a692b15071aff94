package audit

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const maxShownBytes = 512

// shown spells a key for a Report. The result shares no memory with it.
func shown(key string) string {
	if len(key) > maxShownBytes {
		return fmt.Sprintf("%s... (%s bytes)", shown(key[:maxShownBytes]), count(int64(len(key))))
	}
	text := escape(key, `"\`)
	if text != key || key == "" || strings.ContainsAny(key, " '") {
		return `"` + text + `"`
	}
	return text
}

// oneLine makes a server's words safe for a terminal.
func oneLine(text string) string { return escape(text[:min(len(text), maxShownBytes)], "") }

// escape writes unprintable bytes as \xNN, and puts a backslash before the special ones.
func escape(text, special string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError || !strconv.IsPrint(r):
			for i := range size {
				fmt.Fprintf(&b, `\x%02x`, text[i])
			}
		case strings.ContainsRune(special, r):
			b.WriteString(`\` + text[:size])
		default:
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// count writes a number that is not negative, with commas.
func count(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, unit := float64(bytes)/1024, 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	decimals := max(3-len(strconv.Itoa(int(value))), 0)
	return fmt.Sprintf("%.*f %ciB", decimals, value, "KMGTPE"[unit])
}

func roughly(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 2*day:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}
