package cache

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/cache/internal/shape"
)

// An entry is one Redis string: a line of text, then the encoded value.
//
//	v1 <lease token> <lease until> <waited> <kind> <fresh until> <schema> <codec>/<shape> <compression>
//
// The scripts own the three lease fields. Go writes and reads the rest, the
// content, and hands its start back to the scripts to say what it has seen.
const (
	formatVersion = "v1"
	none          = "-" // no lease, no waiter, no compression

	kindValue    = "value"
	kindNotFound = "absent"
	kindLease    = "lease"

	// inMemory, in place of a compression, marks a value that each instance loads
	// for itself. The body is then a token that no other entry has.
	inMemory = "memory"

	// fingerprintBytes is how much of the content tells two fills apart. It
	// covers the time of the fill, and agrees with lua/entry.lua.
	fingerprintBytes = 64
)

type entry struct {
	token      string // of the lease, or none
	content    string
	kind       string
	freshUntil int64  // Redis time, Unix milliseconds
	encoding   string // schema, codec, shape and compression
	body       string
}

// encodingOf returns the start of an entry's encoding, up to its compression. A
// Loader reads only entries that have its own.
func encodingOf[V any](schema int, codec Codec[V]) string {
	return strconv.Itoa(schema) + " " + codecName(codec) + "/" + shape.Fingerprint[V]() + " "
}

// leaseEntry is an entry that holds only a lease, which lasts as long as the key.
func leaseEntry(token string) string {
	return formatVersion + " " + token + " 0 - " + kindLease + "\n"
}

// filledEntry is an entry that holds a result and no lease.
func filledEntry(f filling, freshUntil int64, encoding string) string {
	return formatVersion + " - 0 - " + f.kind + " " + strconv.FormatInt(freshUntil, 10) + " " + encoding + f.compression + "\n" + string(f.body)
}

// parseEntry reads as much as it can. What it cannot read has no kind, which
// makes it a miss.
func parseEntry(raw string) entry {
	rest, ok := strings.CutPrefix(raw, formatVersion+" ")
	if !ok {
		return entry{}
	}
	var e entry
	e.token, rest, _ = strings.Cut(rest, " ")
	_, rest, _ = strings.Cut(rest, " ")
	_, e.content, _ = strings.Cut(rest, " ")

	header, body, ok := strings.Cut(e.content, "\n")
	kind, header, _ := strings.Cut(header, " ")
	until, encoding, _ := strings.Cut(header, " ")
	if !ok || kind != kindValue && kind != kindNotFound {
		return e
	}
	// 48 bits hold eight thousand years, and keep later sums from overflowing.
	if freshUntil, err := strconv.ParseUint(until, 10, 48); err == nil {
		e.kind, e.freshUntil, e.encoding, e.body = kind, int64(freshUntil), encoding, body
	}
	return e
}

func (e entry) fingerprint() string {
	return e.content[:min(len(e.content), fingerprintBytes)]
}

func (e entry) isInMemory() bool { return strings.HasSuffix(e.encoding, " "+inMemory) }

// witness tells this fill of a key from every other. See [private].
func (e entry) witness() uint64 {
	if e.isInMemory() {
		return xxhash.Sum64String(e.body)
	}
	return xxhash.Sum64String(e.content)
}
