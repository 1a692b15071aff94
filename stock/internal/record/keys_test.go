package record

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A release that changes anything pinned here no longer finds what earlier ones stored.

func TestFormatOfKeys(t *testing.T) {
	assert.Equal(t, "stock:shop:meta", MetaKey("shop"))
	assert.Equal(t, "stock:shop:restore", RestoreKey("shop"))
	k, order := NewKeys("shop", "7"), OrderName("a:b", "{1}")
	for want, got := range map[string]string{
		"shard": k.State, "journal": k.Journal, "holds": k.Holds, "ended": k.Ended,
		"peers": k.Peers, "skus": k.Catalog, "doomed": k.Doomed, "consumers": k.Consumers,
		"expiring": k.Expiring, "migration": k.Migration,

		"s:bun": k.Share("bun"), "t:bun": k.Transfers("bun"), "b:bun": k.Buyers("bun"),
		"a:bun:id": k.Adjustment("bun", "id"), "p:bun": k.Permits("bun"),
		"o:a%3Ab:%7B1%7D": k.Order(order), "r:a%3Ab:%7B1%7D:id": k.Returned(order, "id"),
		"lease:books": k.Lease("books"), "dead:books": k.DeadLetters("books"),
	} {
		assert.Equal(t, "stock:shop:{7}:"+want, got)
	}
}

func TestFormatOfNamesAndTheirShards(t *testing.T) {
	for _, c := range []struct {
		text, name string
		shards     [3]int // among 3, 12 and 256
	}{
		{"ann", "ann", [3]int{1, 10, 190}},
		{"cy", "cy", [3]int{0, 0, 116}},
		{"bun", "bun", [3]int{1, 4, 244}},
		{"SKU-1_a.b~c", "SKU-1_a.b~c", [3]int{2, 5, 113}},
		{"ann@example.com", "ann%40example.com", [3]int{1, 10, 234}},
		{"a b+c", "a+b%2Bc", [3]int{1, 7, 87}},
		{"{a}:b,*?[]%", "%7Ba%7D%3Ab%2C%2A%3F%5B%5D%25", [3]int{0, 0, 152}},
		{"é\x00\xff\n", "%C3%A9%00%FF%0A", [3]int{2, 8, 236}},
		{"a-name-of-more-than-thirty-two-bytes", "a-name-of-more-than-thirty-two-bytes", [3]int{1, 1, 137}},
	} {
		assert.Equal(t, c.name, Escape(c.text))
		assert.Equal(t, c.text, Unescape(c.name))
		got := [3]int{ShardOf(c.name, 3), ShardOf(c.name, 12), ShardOf(c.name, 256)}
		assert.Equal(t, c.shards, got, c.name)
	}
}
