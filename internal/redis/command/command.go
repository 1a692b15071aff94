// Package command sends Redis commands and Lua scripts, and sorts their errors.
//
// Nothing here is marked as retryable for rueidis, so the caller decides what
// is sent twice.
package command

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// Command is a plain command or a script call. Its keys share one slot.
type Command struct {
	Name   string // of a plain command
	Script *Script
	Keys   []string
	Args   []string

	// Durable marks a write that must not be forgotten. In a pipeline it waits for
	// the replicas, and is counted so that its loss can be proven.
	Durable bool
	// Urgent lets a command pass while the roll is being called. It is for mending,
	// and for what cannot give a wrong answer. It is not counted.
	Urgent bool
	// Lasting refuses the command on a server that may evict keys which have no TTL.
	Lasting bool
	// WithSource sends a script's source in place of its digest.
	WithSource bool
}

// Script is Lua source with its digest.
type Script struct{ source, digest string }

// NewScript joins source files into one script, shared functions first.
func NewScript(sources ...string) *Script {
	source := strings.Join(sources, "\n")
	digest := sha1.Sum([]byte(source))
	return &Script{source: source, digest: hex.EncodeToString(digest[:])}
}

// Digest is the name by which EVALSHA calls the script.
func (s *Script) Digest() string { return s.digest }

// Call returns the command that runs the script.
func (s *Script) Call(keys []string, args ...string) Command {
	return Command{Script: s, Keys: keys, Args: args}
}

// Build spells the command for a client.
func (c *Command) Build(b rueidis.Builder) rueidis.Completed {
	switch {
	case c.Script == nil:
		return b.Arbitrary(c.Name).Keys(c.Keys...).Args(c.Args...).Build()
	case c.WithSource:
		return b.Arbitrary("EVAL", c.Script.source, strconv.Itoa(len(c.Keys))).Keys(c.Keys...).Args(c.Args...).Build()
	default:
		return b.Arbitrary("EVALSHA", c.Script.digest, strconv.Itoa(len(c.Keys))).Keys(c.Keys...).Args(c.Args...).Build()
	}
}

// Send pipelines the commands and returns their results in order. A script
// that the server does not know has not run, and is sent again with its source.
func Send(ctx context.Context, client rueidis.CommandClient, commands ...Command) []rueidis.RedisResult {
	results := SendOnce(ctx, client, commands...)
	var (
		unknown []Command
		places  []int
	)
	for i, c := range commands {
		if c.Script != nil && Replied(results[i].Error(), "NOSCRIPT") {
			c.WithSource = true
			unknown, places = append(unknown, c), append(places, i)
		}
	}
	if len(unknown) > 0 {
		for i, result := range SendOnce(ctx, client, unknown...) {
			results[places[i]] = result
		}
	}
	return results
}

// SendOnce is Send without the second attempt.
func SendOnce(ctx context.Context, client rueidis.CommandClient, commands ...Command) []rueidis.RedisResult {
	b := client.B()
	if len(commands) == 1 {
		return []rueidis.RedisResult{client.Do(ctx, commands[0].Build(b))}
	}
	built := make([]rueidis.Completed, len(commands))
	for i := range commands {
		built[i] = commands[i].Build(b)
	}
	return client.DoMulti(ctx, built...)
}

// Failed returns a result's error. Redis's nil is a reply like any other.
func Failed(result *rueidis.RedisResult) error {
	if err := result.Error(); err != nil && !rueidis.IsRedisNil(err) {
		return err
	}
	return nil
}

// Replied reports whether err is an error reply from Redis that starts with
// one of the codes, or any error reply if no code is given.
func Replied(err error, codes ...string) bool {
	if err == nil {
		return false
	}
	reply, ok := errors.AsType[*rueidis.RedisError](err)
	if !ok || rueidis.IsRedisNil(reply) {
		return false
	}
	for _, code := range codes {
		if strings.HasPrefix(reply.Error(), code) {
			return true
		}
	}
	return len(codes) == 0
}

// NotServing reports whether Redis turned the command away unrun because it
// serves nobody for the moment.
func NotServing(err error) bool {
	return Replied(err, "LOADING", "CLUSTERDOWN", "MASTERDOWN", "TRYAGAIN", "BUSY ")
}
