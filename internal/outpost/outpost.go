// Package outpost is how a cache reaches the filter of another region, without either package importing the other.
package outpost

import (
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// Adder is what every filter can do.
type Adder interface {
	// Add keeps trying by itself after an error.
	Add(ctx context.Context, keys ...string) error
}

// Filter adds to the filter in one region's Redis. It keeps no copy, and answers no question.
type Filter interface {
	Adder
	// Lose says that keys are missing which nobody can name. The filter there will say "maybe" until it is rebuilt.
	Lose()
	// Pending reports whether Redis has yet to confirm a failed Add, or a Lose.
	Pending() bool
}

// Place is where a Filter is wanted, and for how long.
type Place struct {
	Client  rueidis.Client
	Owner   *service.Service
	Timeout time.Duration // the least for one call
	// ByName asks a filter that is not kept in Redis for the one there that has its Name.
	ByName bool
}

// Home is where a filter itself is kept.
type Home struct {
	Of   Adder // a wrapper that embeds the filter is not this
	Name string
	Link *link.Link // nil for process memory
}

// Opener is a filter that has counterparts in other regions.
type Opener interface {
	// Outpost returns nil if the filter is not kept in Redis.
	Outpost(at Place) Filter
	Home() Home
}

// Door gives the type that embeds it an Opener, and no exported method. It is
// also found through an application's type that embeds that type in turn.
type Door struct{ behind Opener }

// DoorTo returns a Door that [Behind] can open.
func DoorTo(opener Opener) Door { return Door{opener} }

func (d Door) open() Opener { return d.behind }

// Behind returns the Opener of a filter that embeds a Door, and nil for any other.
func Behind(filter Adder) Opener {
	if door, ok := filter.(interface{ open() Opener }); ok {
		return door.open()
	}
	return nil
}
