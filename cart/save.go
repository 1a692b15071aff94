package cart

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/command"
	"github.com/shopcache/shopcache/internal/pipeline"
)

// giveUpAfter is how many single carts in a row must fail before the database counts as down.
const giveUpAfter = 3

// partialSave is the error of a save that left some carts behind for reasons of their own.
type partialSave struct{ cause error }

func (e *partialSave) Error() string { return e.cause.Error() }
func (e *partialSave) Unwrap() error { return e.cause }

// unsaved is a claimed cart on its way to the database.
type unsaved struct {
	address
	read   pipeline.Call
	record Record
	done   bool // saved, or gone from Redis
}

// save writes the claimed carts to the database, clears their marks and ends the claims.
func (s *Store) save(ctx context.Context, claims []*claim) error {
	carts := make([][]unsaved, len(claims))
	for i, c := range claims {
		for _, name := range c.names {
			at := c.address(name)
			carts[i] = append(carts[i], unsaved{address: at, read: s.redis.Start(command.Command{Name: "GET", Keys: []string{at.key}})})
		}
	}
	var (
		ready []*unsaved
		odd   error
	)
	for i := range carts {
		for j := range carts[i] {
			cart := &carts[i][j]
			err := s.read(ctx, cart)
			if odd = cmp.Or(odd, err); err == nil && !cart.done {
				ready = append(ready, cart)
			}
		}
	}

	var down error
	for chunk := range slices.Chunk(ready, databaseBatch) {
		err := s.saveChunk(ctx, chunk)
		if _, partial := errors.AsType[*partialSave](err); err != nil && !partial {
			down = err
			break
		}
		odd = cmp.Or(odd, err)
	}
	if err := cmp.Or(down, s.markSaved(ctx, claims, carts)); err != nil || odd == nil {
		return err
	}
	return &partialSave{odd}
}

func (s *Store) read(ctx context.Context, cart *unsaved) error {
	text, err := cart.read.Wait(ctx).ToString()
	if rueidis.IsRedisNil(err) || strings.HasPrefix(text, placeholder) {
		cart.done = true
		return nil
	}
	if err != nil {
		return err
	}
	parsed, ok := parseCart(text)
	if !ok {
		return s.unreadable()
	}
	cart.record = Record{Owner: cart.owner(), Version: parsed.Version, UpdatedAt: time.UnixMilli(parsed.written)}
	if parsed.exists {
		cart.record.Data = text
	}
	return nil
}

// saveChunk saves carts in one call. If that fails it tries them one by one, so
// that a cart which the database refuses does not hold up the others.
func (s *Store) saveChunk(ctx context.Context, carts []*unsaved) error {
	// One order for all instances keeps their transactions from deadlocking.
	slices.SortFunc(carts, func(a, b *unsaved) int { return strings.Compare(a.record.Owner, b.record.Owner) })
	records := make([]Record, len(carts))
	for i, cart := range carts {
		records[i] = cart.record
	}
	err := s.saveRecords(ctx, records)
	if err == nil {
		for _, cart := range carts {
			cart.done = true
		}
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		return err
	}
	if len(carts) == 1 {
		return &partialSave{err}
	}

	var refused error
	inARow := 0
	for _, i := range rand.Perm(len(carts)) {
		err := s.saveRecords(ctx, records[i:i+1])
		if carts[i].done = err == nil; err == nil {
			inARow = 0
		} else if refused, inARow = error(&partialSave{err}), inARow+1; inARow == giveUpAfter {
			return err
		}
	}
	return refused
}

func (s *Store) markSaved(ctx context.Context, claims []*claim, carts [][]unsaved) (failed error) {
	var calls []pipeline.Call
	for i, c := range claims {
		if len(carts[i]) == 0 {
			continue
		}
		keys, args := []string{c.unsaved, c.claim}, []string{s.idleTTL, s.maxAge, c.readAt}
		for _, cart := range carts[i] {
			if cart.done {
				keys, args = append(keys, cart.key), append(args, cart.name, strconv.FormatInt(cart.record.Version, 10))
			} else {
				c.stuck++
			}
		}
		calls = append(calls, s.redis.Start(savedScript.Call(keys, args...)))
	}
	for _, call := range calls {
		failed = cmp.Or(failed, call.Wait(ctx).Error())
	}
	return failed
}
