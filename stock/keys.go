package stock

import (
	"net/url"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Users' text is escaped before it enters a key or a script, which leaves it
// free of spaces, colons, commas, braces and glob characters. In this package a
// "name" is such escaped text.
//
// A name never shares memory with the text. A caller may reuse the buffer under a
// string once its call has returned, and a command that was queued goes out later.
func escape(text string) string { return strings.Clone(url.QueryEscape(text)) }

func unescape(name string) string {
	if text, err := url.QueryUnescape(name); err == nil {
		return text
	}
	return name
}

// shardOf gives a buyer's home or a SKU's origin, from its name. It is part of the stored format.
func shardOf(name string, shards int) int { return int(xxhash.Sum64String(name) % uint64(shards)) }

// orderName is "<buyer>:<ID>". Joining the two copies them.
func orderName(buyer, orderID string) string {
	return url.QueryEscape(buyer) + ":" + url.QueryEscape(orderID)
}

// buyerOf returns the buyer's name in an order's.
func buyerOf(order string) string {
	buyer, _, _ := strings.Cut(order, ":")
	return buyer
}

func storePrefix(store string) string { return "stock:" + store + ":" }

func metaKey(store string) string { return storePrefix(store) + "meta" }

func restoreKey(store string) string { return storePrefix(store) + "restore" }

// shardKeys spells the keys of one shard, which share a slot.
type shardKeys struct {
	prefix string

	state     string // a string: see shardState
	journal   string // a stream, with one entry for each script that changed something
	holds     string // a sorted set of orders by deadline
	ended     string // a list of "<forget at> <order>...", one for each batch
	peers     string // a hash of the other shards' incarnations, where they are not 0
	catalog   string // a sorted set of "o<SKU>" for origins and "c<SKU>" for copies
	doomed    string // a sorted set of SKUs by the time of their deletion
	consumers string // a hash of each consumer's "<position> <events>"
}

func newShardKeys(store, tag string) shardKeys {
	p := storePrefix(store) + "{" + tag + "}:"
	return shardKeys{
		prefix: p, state: p + "shard", journal: p + "journal", holds: p + "holds", ended: p + "ended",
		peers: p + "peers", catalog: p + "skus", doomed: p + "doomed", consumers: p + "consumers",
	}
}

// nameAt is where the name starts in the key of a share or an order.
func (k *shardKeys) nameAt() int { return len(k.prefix) + len("s:") }

func (k *shardKeys) share(sku string) string   { return k.prefix + "s:" + sku }
func (k *shardKeys) order(order string) string { return k.prefix + "o:" + order }

// ledger is a hash of running totals: "to <peer>" and "from <peer>".
func (k *shardKeys) ledger(sku string) string { return k.prefix + "t:" + sku }

// buyers is a hash of the units that count toward each buyer's limit.
func (k *shardKeys) buyers(sku string) string { return k.prefix + "b:" + sku }

func (k *shardKeys) adjustment(sku, id string) string   { return k.prefix + "a:" + sku + ":" + id }
func (k *shardKeys) returned(order, id string) string   { return k.prefix + "r:" + order + ":" + id }
func (k *shardKeys) permits(sku, second string) string  { return k.prefix + "p:" + sku + ":" + second }
func (k *shardKeys) lease(consumer string) string       { return k.prefix + "lease:" + consumer }
func (k *shardKeys) deadLetters(consumer string) string { return k.prefix + "dead:" + consumer }

func escapeAll(all []string) []string {
	names := make([]string, len(all))
	for i, text := range all {
		names[i] = escape(text)
	}
	return names
}
