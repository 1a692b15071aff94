package stock

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/redis/topology"
)

// A release that changes anything pinned here no longer finds what earlier ones stored.

func TestFormatOfKeys(t *testing.T) {
	assert.Equal(t, "stock:shop:meta", metaKey("shop"))
	assert.Equal(t, "stock:shop:restore", restoreKey("shop"))
	k, order := newShardKeys("shop", "7"), orderName("a:b", "{1}")
	for want, got := range map[string]string{
		"shard": k.state, "journal": k.journal, "holds": k.holds, "ended": k.ended,
		"peers": k.peers, "skus": k.catalog, "doomed": k.doomed, "consumers": k.consumers,

		"s:bun": k.share("bun"), "t:bun": k.ledger("bun"), "b:bun": k.buyers("bun"),
		"a:bun:id": k.adjustment("bun", "id"), "p:bun:12": k.permits("bun", "12"),
		"o:a%3Ab:%7B1%7D": k.order(order), "r:a%3Ab:%7B1%7D:id": k.returned(order, "id"),
		"lease:books": k.lease("books"), "dead:books": k.deadLetters("books"),
	} {
		assert.Equal(t, "stock:shop:{7}:"+want, got)
	}
}

func TestFormatOfShardTags(t *testing.T) {
	assert.Equal(t, []string{"8209"}, topology.Spread(1))
	assert.Equal(t, []string{"21418", "8209", "16418"}, topology.Spread(3))
	assert.Equal(t, []string{"4944", "48576", "3330", "42733", "1296", "4779", "20959", "2821", "8459", "2481", "16248", "506"}, topology.Spread(12))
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
		assert.Equal(t, c.name, escape(c.text))
		assert.Equal(t, c.text, unescape(c.name))
		got := [3]int{shardOf(c.name, 3), shardOf(c.name, 12), shardOf(c.name, 256)}
		assert.Equal(t, c.shards, got, c.name)
	}
}
