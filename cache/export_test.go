package cache

import (
	"github.com/shopcache/shopcache/cache/internal/entry"
)

// DescribeStats lets a test report figures of its own choice.
var DescribeStats = Stats.describe

// EntryWith returns an entry as a Loader with that codec stores it. A nil codec is the default.
func EntryWith[V any](codec Codec[V], freshUntil int64, compression, body string) string {
	if codec == nil {
		codec = jsonCodec[V]{}
	}
	return entry.Fill{Kind: entry.KindValue, Encoding: encodingOf(0, codec), Compression: compression, Body: []byte(body)}.Text(freshUntil)
}
