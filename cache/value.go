package cache

import (
	"context"
	"errors"
	"strings"

	"github.com/klauspost/compress/s2"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const compressionS2 = "s2"

var errTooLarge = errors.New("the value is over MaxValueSize")

// row is what the source has for a key.
type row[V any] struct {
	found bool
	size  uint32 // of the encoded value, before compression
	value V
}

func (r *row[V]) kind() string {
	if r.found {
		return kindValue
	}
	return kindNotFound
}

// encode makes a row ready for Redis, and notes its size. It fails only by a panic.
func (l *Loader[K, V]) encode(ctx context.Context, key K, id string, r *row[V]) (f filling, err error) {
	defer func() { l.alarms.panicked(ctx, "TTLFor or the Codec", id, err) }()
	defer service.Recover(&err, "TTLFor or the Codec")
	f = filling{kind: r.kind(), compression: none}
	if f.fresh, f.kept = l.cfg.lifetimes(key, *r); !r.found || f.kept == 0 {
		return f, nil
	}
	body, loss := l.fidelity.marshal(r.value)
	size := len(body)
	if size > l.cfg.MaxValueSize {
		l.counters.oversized.Add(1)
		l.alarms.oversized(ctx, id, size, l.cfg.MaxValueSize)
		return filling{}, nil
	}
	r.size, f.body = uint32(size), body

	if loss != "" {
		l.counters.memoryOnly.Add(1)
		l.alarms.memoryOnly(ctx, id, loss)
		f.body, f.compression = token.Append(nil), inMemory
		return f, nil
	}
	if l.cfg.CompressAbove >= 0 && size > l.cfg.CompressAbove {
		if packed := s2.EncodeBetter(nil, f.body); len(packed) < size {
			f.body, f.compression = packed, compressionS2
		}
	}
	return f, nil
}

// readable reports whether an entry has a result in this Loader's Schema, codec
// and shape, and how that is compressed.
func (l *Loader[K, V]) readable(e entry) (compression string, ok bool) {
	compression, ok = strings.CutPrefix(e.encoding, l.redis.encoding)
	return compression, ok && (compression == none || compression == compressionS2)
}

// privateRow returns the row that an unreadable entry is the witness of, or nil.
// It changes e to describe that row.
func (l *Loader[K, V]) privateRow(id string, e *entry) *row[V] {
	if _, ok := l.readable(*e); ok || e.kind == "" {
		return nil
	}
	return l.private.under(id, e)
}

// leavesAlone reports whether a fresh entry that this Loader cannot read stays in
// Redis, as the witness of a load beside it.
func (l *Loader[K, V]) leavesAlone(id string, e entry) bool {
	if strings.HasPrefix(e.encoding, l.redis.encoding) {
		return e.isInMemory()
	}
	return l.private.contested(id)
}

// rowOf returns the entry's private row if it has one, or else decodes it. It
// returns false if this Loader has no use for the entry.
func (l *Loader[K, V]) rowOf(ctx context.Context, id string, e entry, own *row[V]) (row[V], bool) {
	if own != nil {
		return *own, true
	}
	compression, ok := l.readable(e)
	if !ok || e.kind == kindNotFound {
		return row[V]{}, ok
	}
	r, err := l.unpack([]byte(e.body), compression)
	if err != nil && !errors.Is(err, errTooLarge) {
		l.counters.undecodable.Add(1)
		l.alarms.undecodable(ctx, id, err)
	}
	return r, err == nil
}

func (l *Loader[K, V]) unpack(body []byte, compression string) (r row[V], err error) {
	defer service.Recover(&err, "Codec.Unmarshal")
	size := len(body)
	if compression == compressionS2 {
		if size, err = s2.DecodedLen(body); err != nil {
			return r, err
		}
	}
	if size > l.cfg.MaxValueSize {
		return r, errTooLarge
	}
	if compression == compressionS2 {
		if body, err = s2.Decode(nil, body); err != nil {
			return r, err
		}
	}
	value, err := l.cfg.Codec.Unmarshal(body)
	return row[V]{found: true, size: uint32(size), value: value}, err
}

// handOut returns a row as a caller gets it.
func (l *Loader[K, V]) handOut(r *row[V]) (V, error) {
	if !r.found {
		return r.value, ErrNotFound
	}
	return l.custody.give(r.value), nil
}
