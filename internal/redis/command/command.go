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
}

// Script is Lua source with its digest.
type Script struct{ source, digest string }

// NewScript joins source files into one script, shared functions first.
func NewScript(sources ...string) *Script {
	source := strings.Join(sources, "\n")
	digest := sha1.Sum([]byte(source))
	return &Script{source: source, digest: hex.EncodeToString(digest[:])}
}

// Call returns the command that runs the script.
func (s *Script) Call(keys []string, args ...string) Command {
	return Command{Script: s, Keys: keys, Args: args}
}

func (c Command) build(client rueidis.CommandClient, withSource bool) rueidis.Completed {
	b := client.B()
	switch {
	case c.Script == nil:
		return b.Arbitrary(c.Name).Keys(c.Keys...).Args(c.Args...).Build()
	case withSource:
		return b.Arbitrary("EVAL", c.Script.source, strconv.Itoa(len(c.Keys))).Keys(c.Keys...).Args(c.Args...).Build()
	default:
		return b.Arbitrary("EVALSHA", c.Script.digest, strconv.Itoa(len(c.Keys))).Keys(c.Keys...).Args(c.Args...).Build()
	}
}

// Send pipelines the commands and returns their results in order. A script
// that the server does not know has not run, and is sent again with its source.
func Send(ctx context.Context, client rueidis.CommandClient, commands ...Command) []rueidis.RedisResult {
	results := send(ctx, client, commands, false)
	var (
		unknown []Command
		places  []int
	)
	for i := range results {
		if commands[i].Script != nil && Replied(results[i].Error(), "NOSCRIPT") {
			unknown, places = append(unknown, commands[i]), append(places, i)
		}
	}
	if len(unknown) > 0 {
		for i, result := range send(ctx, client, unknown, true) {
			results[places[i]] = result
		}
	}
	return results
}

func send(ctx context.Context, client rueidis.CommandClient, commands []Command, withSource bool) []rueidis.RedisResult {
	if len(commands) == 1 {
		return []rueidis.RedisResult{client.Do(ctx, commands[0].build(client, withSource))}
	}
	built := make([]rueidis.Completed, len(commands))
	for i, c := range commands {
		built[i] = c.build(client, withSource)
	}
	return client.DoMulti(ctx, built...)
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
