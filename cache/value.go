package cache

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/klauspost/compress/s2"
)

const compressionS2 = "s2"

var errTooLarge = errors.New("the value is over MaxValueSize")

// row is what the source has for a key.
type row[V any] struct {
	found bool
	size  uint32 // of the encoded value, before compression
	value V
}

// encode makes a row ready for Redis, and notes its size.
func (l *Loader[K, V]) encode(ctx context.Context, key K, id string, r *row[V]) (f filling, err error) {
	defer recoverAs(&err, "TTLFor or Codec.Marshal")
	f = filling{kind: kindNotFound, compression: none}
	if f.fresh, f.kept = l.cfg.lifetimes(key, *r); !r.found || f.kept == 0 {
		return f, nil
	}
	f.kind = kindValue
	if f.body, err = l.cfg.Codec.Marshal(r.value); err != nil {
		return f, fmt.Errorf("cache: encoding a value of %s: %w", l.cfg.Name, err)
	}

	size := len(f.body)
	if size > l.cfg.MaxValueSize {
		l.counters.oversized.Add(1)
		l.oversizeLog.Do(func() {
			l.logger.WarnContext(ctx, "a value is over MaxValueSize, and is not cached",
				"key", id, "bytes", size, "limit", l.cfg.MaxValueSize)
		})
		return filling{}, nil
	}
	r.size = uint32(size)
	if l.cfg.CompressAbove >= 0 && size > l.cfg.CompressAbove {
		if packed := s2.EncodeBetter(nil, f.body); len(packed) < size {
			f.body, f.compression = packed, compressionS2
		}
	}
	return f, nil
}

// readable reports whether an entry has a result in this Loader's Schema and
// codec, and how that is compressed.
func (l *Loader[K, V]) readable(e entry) (compression string, ok bool) {
	compression, ok = strings.CutPrefix(e.encoding, l.redis.encoding)
	return compression, ok && (compression == none || compression == compressionS2)
}

// decode returns the row of an entry, or false if this Loader has no use for it.
func (l *Loader[K, V]) decode(ctx context.Context, id string, e entry) (row[V], bool) {
	compression, ok := l.readable(e)
	if !ok || e.kind == kindNotFound {
		return row[V]{}, ok
	}
	r, err := l.unpack([]byte(e.body), compression)
	if err != nil && !errors.Is(err, errTooLarge) && l.counters.undecodable.Add(1) == 1 {
		// The codec's message may quote the value, so only its type is logged.
		l.logger.WarnContext(ctx, "an entry cannot be decoded; raise Schema when the value's type changes",
			"key", id, "error_type", fmt.Sprintf("%T", err))
	}
	return r, err == nil
}

func (l *Loader[K, V]) unpack(body []byte, compression string) (r row[V], err error) {
	defer recoverAs(&err, "Codec.Unmarshal")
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
	switch {
	case !r.found:
		return r.value, ErrNotFound
	case l.cfg.Clone != nil:
		return l.cfg.Clone(r.value), nil
	}
	return r.value, nil
}
