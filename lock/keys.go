package lock

import (
	"net/url"
	"sync/atomic"
)

const maxKeyBytes = 1024

func prefixOf(name string) string { return "lock:" + name + ":" }

// claim is one attempt to have one lock, from Acquire until Release.
type claim struct {
	owner string
	keys  [5]string // as lua/lock.lua lists them
	// inDoubt is set once a request has gone unanswered, and so may still arrive.
	inDoubt atomic.Bool
	// unanswered counts the requests that can take the lock, and that Release does not wait for.
	unanswered atomic.Int32
}

// exclusive ends the name of an owner that wants the lock to itself.
const exclusive = "/x"

// What follows the holder's key in the keys beside it.
const (
	tokenSuffix  = ":token"
	queueSuffix  = ":queue"
	placesSuffix = ":places"
	gaveUpSuffix = ":gave-up:"
)

// holderKey has the escaped key for its hash tag.
func holderKey(prefix, key string) string { return prefix + "{" + url.QueryEscape(key) + "}" }

// newClaim spells a lock's keys and its owner, in one allocation.
func newClaim(holder, channel, serial string) *claim {
	text := holder + tokenSuffix + holder + queueSuffix + holder + placesSuffix + holder + gaveUpSuffix + serial +
		channel + "/" + serial + exclusive
	c := &claim{}
	c.keys[0] = text[:len(holder)]
	for i, suffix := range [...]int{len(tokenSuffix), len(queueSuffix), len(placesSuffix), len(gaveUpSuffix) + len(serial)} {
		c.keys[i+1], text = text[:len(holder)+suffix], text[len(holder)+suffix:]
	}
	c.owner = text
	return c
}
