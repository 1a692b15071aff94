package lock

import (
	"net/url"
	"sync/atomic"

	"github.com/shopcache/shopcache/internal/errs"
)

const maxKeyBytes = 1024

func checkKey(key string) error {
	if key == "" || len(key) > maxKeyBytes {
		return errs.Wrapf(ErrInvalid, "the key has %d bytes; it must have 1 to %d", len(key), maxKeyBytes)
	}
	return nil
}

func prefixOf(name string) string { return "lock:" + name + ":" }

// claim is one attempt to have one lock, from Acquire until Release.
type claim struct {
	owner string
	kind  kind
	keys  [6]string // as lua/lock.lua lists them
	// inDoubt is set once a request has gone unanswered, and so may still arrive.
	inDoubt atomic.Bool
	// unanswered counts the requests that can take the lock, and that Release does not wait for.
	unanswered atomic.Int32
}

// What follows the holder's key in the keys beside it.
const (
	tokenSuffix  = ":token"
	queueSuffix  = ":queue"
	placesSuffix = ":places"
	gaveUpSuffix = ":gave-up:"
	sharesSuffix = ":shares"
	doneSuffix   = ":done"
)

// holderKey has the escaped key for its hash tag.
func holderKey(prefix, key string) string { return prefix + "{" + url.QueryEscape(key) + "}" }

// newClaim spells a lock's keys and its owner, in one allocation.
func newClaim(holder, channel, serial string, k kind) *claim {
	text := holder + tokenSuffix + holder + queueSuffix + holder + placesSuffix + holder + gaveUpSuffix + serial +
		holder + sharesSuffix + channel + "/" + serial + k.suffix()
	c := &claim{kind: k}
	c.keys[0] = text[:len(holder)]
	suffixes := [...]int{len(tokenSuffix), len(queueSuffix), len(placesSuffix), len(gaveUpSuffix) + len(serial), len(sharesSuffix)}
	for i, suffix := range suffixes {
		c.keys[i+1], text = text[:len(holder)+suffix], text[len(holder)+suffix:]
	}
	c.owner = text
	return c
}
