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
	keys  []string // as lua/lock.lua lists them
	// inDoubt is set once a request has gone unanswered, and so may still arrive.
	inDoubt atomic.Bool
	// unanswered counts the requests that a majority did not wait for.
	unanswered atomic.Int32
}

// newClaim spells a lock's keys. The escaped key is their hash tag.
func newClaim(prefix, key, owner, serial string) *claim {
	holder := prefix + "{" + url.QueryEscape(key) + "}"
	return &claim{
		owner: owner + "/" + serial,
		keys:  []string{holder, holder + ":token", holder + ":queue", holder + ":places", holder + ":gave-up:" + serial},
	}
}
