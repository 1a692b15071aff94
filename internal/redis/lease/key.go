package lease

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/token"
)

//go:embed lease.lua
var source string

var script = command.NewScript(source)

// ErrLost is the cause with which the context of a Key's holder ends.
var ErrLost = errors.New("the lease on this work was lost")

// Key lets workers take turns, by a lease in a Redis key of its own.
type Key struct {
	Name string
	TTL  time.Duration
	// Run sends a command, within a time limit of its own, and returns its integer reply.
	Run func(ctx context.Context, c command.Command) (int64, error)
}

// Turn is a held Key. It is a context that ends with the lease.
type Turn struct {
	*Keeper
	Began   int64 // Redis time in microseconds
	release func()
}

// Take returns a Turn, or nil if another worker has one.
func (k Key) Take(ctx context.Context) (*Turn, error) {
	holder, sent := token.New(), time.Now()
	began, err := k.run(ctx, "take", holder)
	if err != nil || began == 0 {
		return nil, err
	}
	turn := k.Adopt(ctx, holder, sent)
	turn.Began = began
	return turn, nil
}

// Adopt returns the Turn for a lease that another script, sent at that time, has taken.
func (k Key) Adopt(ctx context.Context, holder string, sent time.Time) *Turn {
	renew := func(ctx context.Context) (bool, error) {
		at, err := k.run(ctx, "renew", holder)
		return at != 0, err
	}
	return &Turn{
		Keeper: Keep(ctx, Terms{TTL: k.TTL, Sent: sent, Renew: renew, Lost: ErrLost}),
		// If this fails, the lease runs out.
		release: func() { _, _ = k.run(context.WithoutCancel(ctx), "release", holder) },
	}
}

// Release ends the turn and lets the next worker in.
func (t *Turn) Release() {
	t.End(nil)
	t.release()
}

func (k Key) run(ctx context.Context, verb, holder string) (int64, error) {
	return k.Run(ctx, script.Call([]string{k.Name}, verb, holder, strconv.FormatInt(k.TTL.Milliseconds(), 10)))
}
