package redistest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/redis/rueidis"
)

var errNotSent = errors.New("redistest: the tap returned nil before send had finished")

// Tap returns a client that hands each Do and DoMulti to around, on the caller's
// goroutine. So do the clients from its Nodes; Receive and dedicated clients
// pass untouched.
//
// cmds is a copy of the commands, and send runs them, once. An error from
// around replaces every result: before send it is a command that never left,
// and after send a reply that was lost.
func Tap(client rueidis.Client, around func(ctx context.Context, cmds [][]string, send func()) error) rueidis.Client {
	return &tap{Client: client, around: around}
}

type tap struct {
	rueidis.Client
	around func(ctx context.Context, cmds [][]string, send func()) error
}

func (t *tap) Do(ctx context.Context, cmd rueidis.Completed) rueidis.RedisResult {
	return t.intercept(ctx, []rueidis.Completed{cmd}, func() []rueidis.RedisResult {
		return []rueidis.RedisResult{t.Client.Do(ctx, cmd)}
	})[0]
}

func (t *tap) DoMulti(ctx context.Context, cmds ...rueidis.Completed) []rueidis.RedisResult {
	return t.intercept(ctx, cmds, func() []rueidis.RedisResult { return t.Client.DoMulti(ctx, cmds...) })
}

func (t *tap) Nodes() map[string]rueidis.Client {
	nodes := map[string]rueidis.Client{}
	for addr, client := range t.Client.Nodes() {
		nodes[addr] = Tap(client, t.around)
	}
	return nodes
}

func (t *tap) intercept(ctx context.Context, cmds []rueidis.Completed, run func() []rueidis.RedisResult) []rueidis.RedisResult {
	// rueidis recycles a command once it is sent, and an argument may be a view
	// of a buffer that the caller reuses.
	copies := make([][]string, len(cmds))
	for i := range cmds {
		for _, arg := range cmds[i].Commands() {
			copies[i] = append(copies[i], strings.Clone(arg))
		}
	}
	sent := make(chan []rueidis.RedisResult, 1)
	err := t.around(ctx, copies, sync.OnceFunc(func() { sent <- run() }))
	if err == nil {
		select {
		case results := <-sent:
			return results
		default:
			err = errNotSent
		}
	}
	return slices.Repeat([]rueidis.RedisResult{rueidis.NewErrorResult(err)}, len(cmds))
}
