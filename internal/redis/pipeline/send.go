package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// maxResends bounds how often a command that did not run is sent again.
const maxResends = 4

// ErrEvicting refuses a Lasting command on a server that may evict any key.
var ErrEvicting = errors.New("the server may evict keys that have no other copy")

// Send runs commands at once, for an owner that makes its own batches. They must agree
// in Durable and Urgent, and ctx must have a deadline. A command is sent again only if
// it did not run: the server lacked its script, or its slot has moved.
func (p *Pipeline) Send(ctx context.Context, commands ...command.Command) []rueidis.RedisResult {
	if p.cfg.ReadsReplicas {
		return command.Send(ctx, p.cfg.Client, commands...)
	}
	results := p.route(ctx, commands)
	for attempt := range maxResends {
		again, places, moved := unrun(commands, results)
		if len(again) == 0 {
			break
		}
		// The first node that we ask may not have heard of the move yet.
		if moved && attempt > 0 && !service.Sleep(ctx, service.Backoff(attempt-1)) {
			break
		}
		if moved {
			if _, err := p.link.Refresh(ctx); err != nil {
				break
			}
		}
		for i, result := range p.route(ctx, again) {
			results[places[i]] = result
		}
	}
	return results
}

// unrun picks the commands that are worth sending again.
func unrun(commands []command.Command, results []rueidis.RedisResult) (again []command.Command, places []int, moved bool) {
	for i := range results {
		err := command.Failed(&results[i])
		if err == nil || !command.Replied(err, "NOSCRIPT", "MOVED") {
			continue
		}
		c := commands[i]
		if command.Replied(err, "MOVED") {
			moved = true
		} else {
			c.WithSource = true
		}
		again, places = append(again, c), append(places, i)
	}
	return again, places, moved
}

// route sends each command to its primary. A lane's batch has more than one only just after slots have moved.
func (p *Pipeline) route(ctx context.Context, commands []command.Command) []rueidis.RedisResult {
	view, err := p.link.Known(ctx)
	if err != nil {
		return failAll(len(commands), err)
	}
	first := view.Owner(commands[0].Keys[0])
	if len(view.Servers) == 1 || !slices.ContainsFunc(commands[1:], func(c command.Command) bool { return view.Owner(c.Keys[0]) != first }) {
		return p.sendTo(ctx, view.Servers[first], commands)
	}

	places := map[int][]int{}
	for i, c := range commands {
		owner := view.Owner(c.Keys[0])
		places[owner] = append(places[owner], i)
	}
	results := make([]rueidis.RedisResult, len(commands))
	var sending sync.WaitGroup
	for owner, indexes := range places {
		sending.Go(func() {
			part := make([]command.Command, len(indexes))
			for i, index := range indexes {
				part[i] = commands[index]
			}
			for i, result := range p.sendTo(ctx, view.Servers[owner], part) {
				results[indexes[i]] = result
			}
		})
	}
	sending.Wait()
	return results
}

// sendTo makes one trip to one primary.
func (p *Pipeline) sendTo(ctx context.Context, server *link.Server, commands []command.Command) []rueidis.RedisResult {
	t, err := p.board(ctx, server, &commands[0])
	if err != nil {
		return failAll(len(commands), err)
	}
	defer t.conn.Release()

	if policy := server.Facts().Evicts; policy != "" && slices.ContainsFunc(commands, isLasting) {
		return p.refuseLasting(ctx, t, commands, policy)
	}
	return p.travel(ctx, t, commands)
}

func isLasting(c command.Command) bool { return c.Lasting }

func (p *Pipeline) refuseLasting(ctx context.Context, t trip, commands []command.Command, policy string) []rueidis.RedisResult {
	refusal := fmt.Errorf("%w: its maxmemory-policy is %s; use noeviction or a volatile-* policy", ErrEvicting, policy)
	results := failAll(len(commands), errs.Wrap(batch.ErrNotSent, refusal))
	others := slices.DeleteFunc(slices.Clone(commands), isLasting)
	if len(others) == 0 {
		return results
	}
	answers := p.travel(ctx, t, others)
	for i := range commands {
		if !commands[i].Lasting {
			results[i], answers = answers[0], answers[1:]
		}
	}
	return results
}

func failAll(n int, err error) []rueidis.RedisResult {
	return slices.Repeat([]rueidis.RedisResult{rueidis.NewErrorResult(err)}, n)
}
