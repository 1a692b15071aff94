// Package coding turns rows into entries and back. It calls the codec, compresses,
// holds values to their size limit, and decides how long they live.
package coding

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unsafe"

	"github.com/klauspost/compress/s2"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

var errTooLarge = errors.New("the value is over MaxValueSize")

// Codec is the application's codec, without its type. Its methods may panic.
type Codec interface {
	// Marshal encodes a value. If another instance would not get the same value from
	// those bytes, loss says why, and the bytes are only good for their length.
	Marshal(value any) (body []byte, loss string)
	Unmarshal(body []byte) (any, error)
	// Same compares a cached value with a loaded one.
	Same(cached, loaded any) bool
}

// Coder encodes and decodes the rows of one Loader. Its fields do not change.
type Coder struct {
	Lifetimes
	Codec         Codec
	Borrows       bool   // the Codec neither changes nor keeps the bytes that it decodes
	Encoding      string // see entry.Encoding
	CompressAbove int    // negative for never
	MaxValueSize  int
	Tags          func(key, value any) []string // may be nil
	Private       *local.Private
	Report        *report.Reporter
}

// Encode makes a row ready for Redis, and notes its size. It fails only by a panic.
func (c *Coder) Encode(ctx context.Context, key entry.Key, row *entry.Row) (fill entry.Fill, err error) {
	defer func() { c.Report.Panicked(ctx, "TTLFor or the Codec", key.ID, err) }()
	defer service.Recover(&err, "TTLFor or the Codec")
	fill = entry.Fill{Kind: row.Kind(), Encoding: c.Encoding, Compression: entry.None}
	fill.Fresh, fill.Kept = c.draw(key, *row)
	if !row.Basis.Provable() {
		fill.Kept = 0 // no other instance could tell whether it still stands
	}
	fill.Basis = row.Basis.Encode()
	if !row.Found || fill.Fresh == 0 {
		return fill, nil
	}
	body, loss := c.Codec.Marshal(row.Value)
	size := len(body)
	if size > c.MaxValueSize {
		c.Report.Oversized(ctx, key.ID, size, c.MaxValueSize)
		return entry.Fill{}, nil
	}
	row.Size = uint32(size)
	fill.Body = body

	if loss != "" {
		c.Report.MemoryOnly(ctx, key.ID, loss)
		fill.Basis, fill.Body, fill.Compression = "", token.Append(nil), entry.InMemory
		return fill, nil
	}
	if c.CompressAbove >= 0 && size > c.CompressAbove {
		if packed := s2.EncodeBetter(nil, body); len(packed) < size {
			fill.Body, fill.Compression = packed, entry.S2
		}
	}
	return fill, nil
}

// TagNames returns the names of a row's tags. It fails only by a panic.
func (c *Coder) TagNames(ctx context.Context, key entry.Key, row entry.Row) (names []string, err error) {
	if c.Tags == nil || !row.Found {
		return nil, nil
	}
	defer func() { c.Report.Panicked(ctx, "Tags", key.ID, err) }()
	defer service.Recover(&err, "Tags")
	for _, tag := range c.Tags(key.Typed, row.Value) {
		names = append(names, entry.TagStart+tag)
	}
	return names, nil
}

// Readable reports whether an entry has a result in this Loader's Schema, codec
// and shape, and how that is compressed.
func (c *Coder) Readable(e entry.Entry) (compression string, ok bool) {
	compression, ok = strings.CutPrefix(e.Encoding, c.Encoding)
	return compression, ok && (compression == entry.None || compression == entry.S2)
}

// Stored is an entry as this instance sees it. If it is the witness of a private
// row, it has that row's kind and freshness.
type Stored struct {
	entry.Entry
	private *entry.Row
}

// Open looks for the entry's private row. It decodes nothing, since the entry may be too old to use.
func (c *Coder) Open(id string, e entry.Entry) Stored {
	s := Stored{Entry: e}
	if _, ok := c.Readable(e); !ok && e.Kind != "" {
		s.private = c.Private.Under(id, &s.Entry)
	}
	return s
}

// BuiltOn returns the basis of the entry's row, as the caller's own.
func (s *Stored) BuiltOn() basis.Basis {
	if s.private != nil {
		return slices.Clone(s.private.Basis)
	}
	return basis.Decode(s.Basis)
}

// Decode returns the row, or false if this Loader has no use for the entry.
func (c *Coder) Decode(ctx context.Context, id string, s Stored) (entry.Row, bool) {
	if s.private != nil {
		return *s.private, true
	}
	compression, ok := c.Readable(s.Entry)
	if !ok || s.Kind == entry.KindNotFound {
		return entry.Row{}, ok
	}
	row, err := c.unpack(s.Body, compression)
	if err != nil && !errors.Is(err, errTooLarge) {
		c.Report.Undecodable(ctx, id, err)
	}
	return row, err == nil
}

func (c *Coder) unpack(stored, compression string) (row entry.Row, err error) {
	defer service.Recover(&err, "Codec.Unmarshal")
	body := unsafe.Slice(unsafe.StringData(stored), len(stored))
	if compression == entry.None && !c.Borrows {
		body = []byte(stored)
	}
	size := len(body)
	if compression == entry.S2 {
		if size, err = s2.DecodedLen(body); err != nil {
			return row, err
		}
	}
	if size > c.MaxValueSize {
		return row, errTooLarge
	}
	if compression == entry.S2 {
		if body, err = s2.Decode(nil, body); err != nil {
			return row, err
		}
	}
	value, err := c.Codec.Unmarshal(body)
	return entry.Row{Found: true, Size: uint32(size), Value: value}, err
}

// LeavesAlone reports whether a fresh entry that this Loader cannot read stays in
// Redis, as the witness of a private row.
func (c *Coder) LeavesAlone(id string, e entry.Entry) bool {
	if strings.HasPrefix(e.Encoding, c.Encoding) {
		return e.IsInMemory()
	}
	return c.Private.Contested(id)
}

// Same compares a cached row with a loaded one.
func (c *Coder) Same(cached, loaded entry.Row) bool {
	if !cached.Found || !loaded.Found {
		return cached.Found == loaded.Found
	}
	return c.Codec.Same(cached.Value, loaded.Value)
}
