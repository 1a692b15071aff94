package record

import (
	"net/url"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Escape turns users' text into a name, which can enter a key or a script: it has no
// spaces, colons, commas, braces or glob characters.
//
// A name never shares memory with the text. A caller may reuse the buffer under a
// string once its call has returned, and a command that was queued goes out later.
func Escape(text string) string { return strings.Clone(url.QueryEscape(text)) }

// Unescape undoes Escape.
func Unescape(name string) string {
	if text, err := url.QueryUnescape(name); err == nil {
		return text
	}
	return name
}

// ShardOf gives a buyer's home or a SKU's owner, from its name. It is part of the stored format.
func ShardOf(name string, shards int) int { return int(xxhash.Sum64String(name) % uint64(shards)) }

// OrderName is "<buyer>:<ID>". Joining the two copies them.
func OrderName(buyer, orderID string) string {
	return url.QueryEscape(buyer) + ":" + url.QueryEscape(orderID)
}

// BuyerOf returns the buyer's name in an order's.
func BuyerOf(order string) string {
	buyer, _, _ := strings.Cut(order, ":")
	return buyer
}

// StorePrefix starts all keys and channels of a store.
func StorePrefix(store string) string { return "stock:" + store + ":" }

// MetaKey is a string with the store's identity and status.
func MetaKey(store string) string { return StorePrefix(store) + "meta" }

// RestoreKey is the lease of a restore.
func RestoreKey(store string) string { return StorePrefix(store) + "restore" }

// Keys spells the keys of one shard, which share a slot.
type Keys struct {
	Prefix string

	State     string // a string: see ShardState
	Journal   string // a stream, with one entry for each script that changed something
	Holds     string // a sorted set of orders by deadline: see Order.Listed
	Ended     string // a list of "<forget at> <order>...", one for each batch
	Peers     string // a hash of the other shards' epochs, where they are not 0
	Catalog   string // a sorted set of "o<SKU>" for owners and "c<SKU>" for copies
	Doomed    string // a sorted set of SKUs by the time of their deletion
	Consumers string // a hash of each consumer's "<position> <events>"
	Expiring  string // a sorted set of other keys' suffixes, by the time at which the sweeper deletes them
	Migration string // the lease of the instance that takes the shard to v2
}

// NewKeys returns the keys of the shard with a hash tag.
func NewKeys(store, tag string) Keys {
	p := StorePrefix(store) + "{" + tag + "}:"
	return Keys{
		Prefix: p, State: p + "shard", Journal: p + "journal", Holds: p + "holds", Ended: p + "ended",
		Peers: p + "peers", Catalog: p + "skus", Doomed: p + "doomed", Consumers: p + "consumers",
		Expiring: p + "expiring", Migration: p + "migration",
	}
}

// Suffix returns a key as Expiring lists it.
func (k *Keys) Suffix(key string) string { return key[len(k.Prefix):] }

// Share is a string with the shard's share of a SKU.
func (k *Keys) Share(sku string) string { return k.Prefix + "s:" + sku }

// Order is a string with a stored order.
func (k *Keys) Order(order string) string { return k.Prefix + "o:" + order }

// Transfers is a hash of the running totals of transfers: "to <peer>" and "from <peer>".
func (k *Keys) Transfers(sku string) string { return k.Prefix + "t:" + sku }

// Buyers is a hash of the units that count toward each buyer's limit.
func (k *Keys) Buyers(sku string) string { return k.Prefix + "b:" + sku }

// Adjustment is a string that remembers one Adjust.
func (k *Keys) Adjustment(sku, id string) string { return k.Prefix + "a:" + sku + ":" + id }

// Count is a string that remembers one Count.
func (k *Keys) Count(sku, id string) string { return k.Prefix + "n:" + sku + ":" + id }

// Returned is a string that remembers one Return.
func (k *Keys) Returned(order, id string) string { return k.Prefix + "r:" + order + ":" + id }

// Permits is a hash of the permits that a SKU's owner has granted. A field "<time>" has how many
// count against the cap until then, and "<shard>:<lapse>" has "<running total> <that time>".
func (k *Keys) Permits(sku string) string { return k.Prefix + "p:" + sku }

// Lease is a string that names the instance which has a batch of a consumer.
func (k *Keys) Lease(consumer string) string { return k.Prefix + "lease:" + consumer }

// DeadLetters is a sorted set of a consumer's dead letters, by position.
func (k *Keys) DeadLetters(consumer string) string { return k.Prefix + "dead:" + consumer }

// EscapeAll escapes each text.
func EscapeAll(all []string) []string {
	names := make([]string, len(all))
	for i, text := range all {
		names[i] = Escape(text)
	}
	return names
}

// The roles of a share in a shard's catalog.
const (
	RoleOwner = "o"
	RoleCopy  = "c"
)
