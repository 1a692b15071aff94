// Package entry is the stored format: how a key is spelled in Redis, and what is
// kept under it. It does no I/O.
//
// An entry is one Redis string: a line of text, then the basis if it has one, then the encoded value.
//
//	v1 <lease token> <lease until> <waited> <kind> <fresh until> @<mark>,<loaded>[,<length of the basis>] <schema> <codec>/<shape> <compression>
//
// The scripts own the three lease fields. Go writes and reads the rest, the
// content, and hands its start back to the scripts to say what it has seen. The mark
// names the generation, and is missing from the entries of the first release. Under MaxTTL,
// "+<streak>" before the mark counts the reloads in a row that left the value unchanged.
package entry

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// The words of an entry's first line.
const (
	version = "v1"
	// None is no lease, no waiter or no compression.
	None = "-"

	KindValue    = "value"
	KindNotFound = "absent"
	kindLease    = "lease"

	S2 = "s2"
	// InMemory, in place of a compression, marks a value that each instance loads
	// for itself. The body is then a token that no other entry has.
	InMemory = "memory"
)

// fingerprintBytes is how much of the content tells two fills apart. It
// covers the time of the fill, and agrees with remote/lua/entry.lua.
const fingerprintBytes = 64

// Entry is a parsed entry. One with no Kind holds no result.
type Entry struct {
	Token      string // of the lease, or None
	Content    string
	Kind       string
	FreshUntil int64  // Redis time, Unix milliseconds
	Encoding   string // schema, codec, shape and compression
	Body       string
	Mark       string
	Streak     uint8
	Loaded     int64  // Redis time, or 0 if the entry does not say
	Basis      string // see basis.Encode
	// Era is not stored. It ties the Witness of an entry with no Mark to one generation.
	Era string
}

// Fill is a result, ready to be stored. One that is kept for no time only ends the lease.
type Fill struct {
	Kind        string
	Mark        string
	Encoding    string // up to the compression
	Compression string
	Fresh, Kept time.Duration
	Streak      uint8
	Basis       string
	Body        []byte
}

// Text returns the entry that holds the result and no lease.
func (f Fill) Text(freshUntil int64) string {
	var streak string
	if f.Streak > 0 {
		streak = " +" + strconv.Itoa(int(f.Streak))
	}
	var room [32]byte
	numbers := strconv.AppendInt(room[:0], freshUntil-f.Fresh.Milliseconds(), 36)
	if f.Basis != "" {
		numbers = strconv.AppendInt(append(numbers, ','), int64(len(f.Basis)), 36)
	}
	return version + " - 0 - " + f.Kind + " " + strconv.FormatInt(freshUntil, 10) + streak + " @" + f.Mark + "," + string(numbers) +
		" " + f.Encoding + f.Compression + "\n" + f.Basis + string(f.Body)
}

// Encoding returns the start of an entry's encoding, up to its compression. A
// Loader reads only entries that have its own.
func Encoding(schema int, codec, shape string) string {
	return strconv.Itoa(schema) + " " + codec + "/" + shape + " "
}

// Tagged returns the encoding of a Loader that has Tags. It must not use the entries
// of one that has none, which no tag's invalidation would reach.
func Tagged(encoding string) string { return strings.TrimSuffix(encoding, " ") + "+tags " }

// Lease returns an entry that holds only a lease, which lasts as long as the key.
func Lease(token string) string { return version + " " + token + " 0 - " + kindLease + "\n" }

// LeasedBy returns the start of every entry whose lease the token holds.
func LeasedBy(token string) string { return version + " " + token + " " }

// Parse reads as much as it can. What it cannot read has no kind, which
// makes it a miss.
func Parse(raw string) Entry {
	rest, ok := strings.CutPrefix(raw, version+" ")
	if !ok {
		return Entry{}
	}
	var e Entry
	e.Token, rest, _ = strings.Cut(rest, " ")
	_, rest, _ = strings.Cut(rest, " ")
	_, e.Content, _ = strings.Cut(rest, " ")

	header, body, ok := strings.Cut(e.Content, "\n")
	kind, header, _ := strings.Cut(header, " ")
	until, encoding, _ := strings.Cut(header, " ")
	if !ok || kind != KindValue && kind != KindNotFound {
		return e
	}
	if counted, ok := strings.CutPrefix(encoding, "+"); ok {
		counted, encoding, _ = strings.Cut(counted, " ")
		streak, _ := strconv.ParseUint(counted, 10, 8)
		e.Streak = uint8(streak)
	}
	var mark string
	if marked, ok := strings.CutPrefix(encoding, "@"); ok {
		mark, encoding, _ = strings.Cut(marked, " ")
	}
	// 48 bits hold eight thousand years, and keep later sums from overflowing.
	if freshUntil, err := strconv.ParseUint(until, 10, 48); err == nil {
		e.Kind, e.FreshUntil, e.Encoding, e.Body = kind, int64(freshUntil), encoding, body
		e.readMark(mark)
	}
	return e
}

// readMark takes the word after the @, and parts the basis from the body.
func (e *Entry) readMark(word string) {
	e.Mark, word, _ = strings.Cut(word, ",")
	loaded, length, hasBasis := strings.Cut(word, ",")
	if at, err := strconv.ParseUint(cmp.Or(loaded, "0"), 36, 48); err == nil {
		e.Loaded = int64(at)
	}
	if !hasBasis {
		return
	}
	n, err := strconv.ParseUint(length, 36, 31)
	if err != nil || int(n) > len(e.Body) {
		e.Kind, e.Encoding, e.Body = "", "", ""
		return
	}
	e.Basis, e.Body = e.Body[:n], e.Body[n:]
}

// Fingerprint is the start of the content, which tells a script what the caller has seen.
func (e Entry) Fingerprint() string {
	return e.Content[:min(len(e.Content), fingerprintBytes)]
}

// IsInMemory reports whether the entry stands for a value that each instance loads for itself.
func (e Entry) IsInMemory() bool { return strings.HasSuffix(e.Encoding, " "+InMemory) }

// Witness tells this fill of a key from every other.
func (e Entry) Witness() uint64 {
	if e.IsInMemory() {
		return xxhash.Sum64String(e.Body)
	}
	return xxhash.Sum64String(e.Content) ^ xxhash.Sum64String(e.Era)
}

// Witness is that of the entry which an InMemory fill leaves.
func (f Fill) Witness() uint64 { return xxhash.Sum64(f.Body) }
