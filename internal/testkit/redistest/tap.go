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
// goroutine. So do its dedicated clients and those from its Nodes. Subscriptions
// and the library's questions about the server pass untouched.
//
// cmds is a copy of the commands, less the count and the WAIT that follow a write, and send runs them, once. An error from
// around replaces every result: before send it is a command that never left,
// and after send a reply that was lost.
func Tap(client rueidis.Client, around func(ctx context.Context, cmds [][]string, send func()) error) rueidis.Client {
	return &tap{Client: client, around: around, passes: isUpkeep}
}

// TapAll is Tap that lets nothing pass untouched, for a test of how an instance starts.
func TapAll(client rueidis.Client, around func(ctx context.Context, cmds [][]string, send func()) error) rueidis.Client {
	return &tap{Client: client, around: around, passes: func([]string) bool { return false }}
}

type tap struct {
	rueidis.Client
	around func(ctx context.Context, cmds [][]string, send func()) error
	passes func(words []string) bool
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
		nodes[addr] = &tap{Client: client, around: t.around, passes: t.passes}
	}
	return nodes
}

func (t *tap) Dedicate() (rueidis.DedicatedClient, func()) {
	client, release := t.Client.Dedicate()
	return &dedicatedTap{client, t}, release
}

type dedicatedTap struct {
	rueidis.DedicatedClient
	tap *tap
}

func (d *dedicatedTap) Do(ctx context.Context, cmd rueidis.Completed) rueidis.RedisResult {
	return d.tap.intercept(ctx, []rueidis.Completed{cmd}, func() []rueidis.RedisResult {
		return []rueidis.RedisResult{d.DedicatedClient.Do(ctx, cmd)}
	})[0]
}

func (d *dedicatedTap) DoMulti(ctx context.Context, cmds ...rueidis.Completed) []rueidis.RedisResult {
	return d.tap.intercept(ctx, cmds, func() []rueidis.RedisResult { return d.DedicatedClient.DoMulti(ctx, cmds...) })
}

// isUpkeep reports whether a command is one that the link or the roll sends by itself.
func isUpkeep(words []string) bool {
	switch words[0] {
	case "SUBSCRIBE", "UNSUBSCRIBE", "INFO", "WAIT":
		return true
	}
	return slices.ContainsFunc(words[1:min(len(words), 4)], func(word string) bool { return strings.HasSuffix(word, ":roll") })
}

func (t *tap) intercept(ctx context.Context, cmds []rueidis.Completed, run func() []rueidis.RedisResult) []rueidis.RedisResult {
	if len(cmds) == 0 || t.passes(cmds[0].Commands()) {
		return run()
	}
	// rueidis recycles a command once it is sent, and an argument may be a view
	// of a buffer that the caller reuses.
	copies := make([][]string, len(cmds))
	for i := range cmds {
		for _, arg := range cmds[i].Commands() {
			copies[i] = append(copies[i], strings.Clone(arg))
		}
	}
	copies = slices.DeleteFunc(copies, t.passes)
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
