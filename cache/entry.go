package cache

import (
	"strconv"
	"strings"
)

// An entry is one Redis string: a line of text, then the encoded value.
//
//	v1 <lease token> <lease until> <waited> <kind> <fresh until> <schema> <codec> <compression>
//
// The scripts own the three lease fields. Go writes and reads the rest, the
// content, and hands its start back to the scripts to say what it has seen.
const (
	formatVersion = "v1"
	none          = "-" // no lease, no waiter, no compression

	kindValue    = "value"
	kindNotFound = "absent"
	kindLease    = "lease"

	// fingerprintBytes is how much of the content tells two fills apart. It
	// covers the time of the fill, and agrees with lua/entry.lua.
	fingerprintBytes = 64
)

type entry struct {
	token      string // of the lease, or none
	content    string
	kind       string
	freshUntil int64  // Redis time, Unix milliseconds
	encoding   string // schema, codec and compression
	body       string
}

// encodingOf returns the start of an entry's encoding, up to its compression. A
// Loader reads only entries that have its own.
func encodingOf(schema int, codec string) string {
	return strconv.Itoa(schema) + " " + codec + " "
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
