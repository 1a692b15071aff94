package cart

import (
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Cart is an owner's cart at one moment.
type Cart struct {
	// Version rises with every Update, even across expiry, and by any amount.
	// It is 0 if there is no cart. A cart that was emptied still has one.
	Version int64
	Lines   []Line // in the order in which they were added
}

// Line is a quantity of one SKU in one variant.
type Line struct {
	SKU       string
	Quantity  int64
	Selected  bool // true for a new line
	UpdatedAt time.Time

	Variant    string
	Attributes string // any bytes
}

// A cart is one string of ASCII, the same in Redis and in the database:
//
//	v1 <state> <version> <written> <lines> <size of lines> <size of merges> <size of IDs>
//	<SKU>:<variant> <quantity> <selected> <updated> <attributes>
//	...
//	<merges: see lua/merges.lua>
//	<lasting IDs>.<brief IDs>
//
// The state is "cart", or "none" for an owner known to have none. Times are Unix
// milliseconds. Names are escaped as in a URL's query, and attributes are in
// base64, or "-". The sizes let a script find the parts, and notice damage, without
// parsing the lines.
//
// An ID has ten characters. The last 2,000 that may come again are lasting: those of
// Once, of merges and of resends. The last 64 of other updates are brief, and serve
// only to ask for a lost reply. With no brief IDs there is no dot.
const (
	formatVersion = "v1"
	stateCart     = "cart"
	stateNone     = "none"
	placeholder   = formatVersion + " loading " // while the database is read

	noAttributes = "-"
	// maxStamp bounds versions and times: it is what Lua counts exactly.
	maxStamp = 1<<53 - 1
)

// stored is a cart's text, parsed.
type stored struct {
	Cart
	exists  bool
	written int64
}

func noCart(version int64) string {
	return formatVersion + " " + stateNone + " " + strconv.FormatInt(version, 10) + " 0 0 0 0 0\n\n"
}

func parseCart(text string) (stored, bool) {
	header, _, _ := strings.Cut(text, "\n")
	rest, known := strings.CutPrefix(header, formatVersion+" ")
	state, rest, _ := strings.Cut(rest, " ")
	var numbers [6]int64
	for i := range numbers {
		var ok bool
		numbers[i], rest, ok = cutNumber(rest)
		known = known && ok
	}
	version, written, count, linesSize, mergesSize, idsSize := numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]
	if !known || strings.Count(header, " ") != 7 || state != stateCart && state != stateNone ||
		int64(len(text)-len(header)) != linesSize+mergesSize+idsSize+2 {
		return stored{}, false
	}
	lines, ok := parseLines(text[len(header):][:linesSize])
	return stored{Cart{version, lines}, state == stateCart, written}, ok && int64(len(lines)) == count
}

// cutNumber reads digits up to a space or the end.
func cutNumber(text string) (n int64, rest string, ok bool) {
	word, rest, _ := strings.Cut(text, " ")
	for _, digit := range []byte(word) {
		n = n*10 + int64(digit-'0')
		if digit-'0' > 9 || n > maxStamp {
			return 0, rest, false
		}
	}
	return n, rest, word != ""
}

// parseLines reads lines that each start with a newline.
func parseLines(text string) ([]Line, bool) {
	if text == "" || text[0] != '\n' {
		return nil, text == ""
	}
	lines := make([]Line, 0, strings.Count(text, "\n"))
	for row := range strings.SplitSeq(text[1:], "\n") {
		name, rest, _ := strings.Cut(row, " ")
		sku, variant, named := parseName(name)
		quantity, rest, counted := cutNumber(rest)
		selected, rest, _ := strings.Cut(rest, " ")
		updated, attributes, dated := cutNumber(rest)
		if !named || !counted || !dated || quantity == 0 || selected != "0" && selected != "1" || attributes == "" {
			return nil, false
		}
		line := Line{SKU: sku, Variant: variant, Quantity: quantity, Selected: selected == "1", UpdatedAt: time.UnixMilli(updated)}
		if attributes != noAttributes {
			decoded, err := base64.RawStdEncoding.DecodeString(attributes)
			if err != nil {
				return nil, false
			}
			line.Attributes = string(decoded)
		}
		lines = append(lines, line)
	}
	return lines, true
}

func formatName(sku, variant string) string {
	return url.QueryEscape(sku) + ":" + url.QueryEscape(variant)
}

func parseName(name string) (sku, variant string, ok bool) {
	sku, variant, ok = strings.Cut(name, ":")
	sku, skuErr := url.QueryUnescape(sku)
	variant, variantErr := url.QueryUnescape(variant)
	return sku, variant, ok && sku != "" && skuErr == nil && variantErr == nil
}

func formatAttributes(attributes string) string {
	if attributes == "" {
		return noAttributes
	}
	return base64.RawStdEncoding.EncodeToString([]byte(attributes))
}
