package outbox

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

// keepAside is how long a row waits for an Outbox on its own Redis, after another has delivered it.
const keepAside = 30 * 24 * time.Hour

// home is a random number that tells this Outbox's Redis from others. Redis has it, and so does each row.
//
// A row with another number usually belongs to another service that shares the database. But it may
// also be from before this Redis lost its number. Nobody can tell which, so such a row is
// delivered here, and is then set aside for an Outbox that has its number, instead of being deleted.
type home struct {
	client  rueidis.Client
	key     string
	timeout time.Duration
	trouble *service.Trouble
	number  atomic.Int64 // 0 until Redis has answered
}

// ask reads the number. A Redis that has none gets the one that it had before, if that is known.
func (h *home) ask(ctx context.Context) {
	asking, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	do := func(name string, args ...string) (int64, error) {
		return command.Send(asking, h.client, command.Command{Name: name, Keys: []string{h.key}, Args: args})[0].AsInt64()
	}
	number, err := do("GET")
	if rueidis.IsRedisNil(err) {
		offer := cmp.Or(h.number.Load(), 1+rand.Int64N(1<<62))
		number, err = do("SET", strconv.FormatInt(offer, 10), "NX", "GET")
		if rueidis.IsRedisNil(err) {
			number, err = offer, nil
		}
	}
	if err == nil {
		h.number.Store(number)
	}
	if err == nil || command.Replied(err) && !command.NotServing(err) { // an outage is for the deliveries to report
		h.trouble.Note(ctx, err)
	}
}

// keepAsking runs until ctx ends.
func (h *home) keepAsking(ctx context.Context) {
	for service.Sleep(ctx, sweepEvery) {
		h.ask(ctx)
	}
}

// differs reports whether a row with this number may be for another Redis.
func (h *home) differs(ctx context.Context, number int64) bool {
	if number == 0 || number == h.number.Load() {
		return false
	}
	h.ask(ctx)
	return number != h.number.Load()
}
