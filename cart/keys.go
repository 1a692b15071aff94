package cart

import (
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/internal/redis/topology"
)

// partitionCount and the hash that picks a partition are part of the stored format.
const partitionCount = 64

var partitionTags = sync.OnceValue(func() []string { return topology.Spread(partitionCount) })

// partition is the carts of one slot.
type partition struct {
	carts   string // the start of each cart's key
	unsaved string // a sorted set of owners, by the time of their oldest unsaved change
	claim   string // set while a flusher works here
	doubt   string // set while carts here may be older than their rows

	deadlines string // with no database: a sorted set of owners, by when to look whether their carts have run out

	backlog atomic.Int64 // the size of unsaved, as last seen
}

// keyspace spells a store's keys.
type keyspace struct {
	prefix     string
	partitions [partitionCount]partition
}

func newKeyspace(name string) *keyspace {
	k := &keyspace{prefix: "cart:" + name + ":"}
	for i, tag := range partitionTags() {
		p, start := &k.partitions[i], k.prefix+"{"+tag+"}:"
		p.carts, p.unsaved, p.claim = start+"c:", start+"unsaved", start+"claim"
		p.doubt, p.deadlines = start+"doubt", start+"deadlines"
	}
	return k
}

// address is where one owner's cart is.
type address struct {
	*partition
	name string // the owner, escaped
	key  string
}

func (k *keyspace) address(owner string) address {
	name := url.QueryEscape(owner)
	return k.partitions[xxhash.Sum64String(name)%partitionCount].address(name)
}

// address takes the name from the new key. An owner that needs no escaping is still
// the caller's string, whose bytes may change while a batch waits to be sent.
func (p *partition) address(name string) address {
	key := p.carts + name
	return address{p, key[len(p.carts):], key}
}

func (a address) owner() string {
	owner, _ := url.QueryUnescape(a.name) // what this package escaped
	return owner
}

// turn is set while an instance scans Redis for a purpose, and until the next scan is due.
func (k *keyspace) turn(purpose string) string {
	return k.prefix + "{" + partitionTags()[0] + "}:turn:" + purpose
}

// pattern matches every cart's key. A Name holds no glob character, and an escaped owner no colon.
func (k *keyspace) pattern() string { return k.prefix + "{*}:c:*" }

func (k *keyspace) addressOf(key string) address {
	return k.address(address{name: key[strings.LastIndexByte(key, ':')+1:]}.owner())
}
