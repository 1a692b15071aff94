package cart

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

// unsaved is a claimed cart on its way to the database.
type unsaved struct {
	address
	read   pipeline.Call
	record Record
	done   bool // saved, or gone from Redis
}

// save writes the claimed carts to the database, clears their marks and ends the claims.
func (s *Store) save(ctx context.Context, b *budget, claims []*claim) error {
	carts := make([][]unsaved, len(claims))
	for i, c := range claims {
		for _, name := range c.names {
			at := c.address(name)
			carts[i] = append(carts[i], unsaved{address: at, read: s.redis.Start(command.Command{Name: "GET", Keys: []string{at.key}})})
		}
	}
	var (
		ready   []*unsaved
		leftOut error
	)
	for i := range carts {
		for j := range carts[i] {
			cart := &carts[i][j]
			err := s.read(ctx, cart)
			leftOut = cmp.Or(leftOut, err)
			if err == nil && !cart.done {
				ready = append(ready, cart)
			}
		}
	}

	for chunk := range slices.Chunk(ready, databaseBatch) {
		leftOut = cmp.Or(leftOut, s.saveChunk(ctx, b, chunk))
	}
	markErr := s.markSaved(ctx, claims, carts)
	err := cmp.Or(b.gaveUp, markErr)
	if err != nil || leftOut == nil {
		return err
	}
	return &partial{leftOut}
}

// saveIfEvictable saves a change at once if Redis may evict the cart, or the list of
// unsaved carts, before a flusher comes by.
func (s *Store) saveIfEvictable(ctx context.Context, at address, text string) error {
	if s.cfg.Database == nil || s.cfg.AllowEviction || text == "" {
		return nil
	}
	view := s.redis.Link().View()
	if view.Servers[view.Owner(at.key)].Facts().Evicts == "" {
		return nil
	}
	cart := &unsaved{address: at}
	if err := s.parse(cart, text); err != nil {
		return err
	}
	ctx, cancel := service.Either(ctx, s.svc.Stopping)
	defer cancel()
	return s.callSave(ctx, []*unsaved{cart})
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
	return s.parse(cart, text)
}

func (s *Store) parse(cart *unsaved, text string) error {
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

// saveChunk saves the carts that the database takes, and returns its first refusal.
func (s *Store) saveChunk(ctx context.Context, b *budget, carts []*unsaved) (refused error) {
	save := func(part []*unsaved) error {
		if err := s.callSave(ctx, part); err != nil {
			return err
		}
		for _, cart := range part {
			cart.done = true
		}
		return nil
	}
	isolate(ctx, b, carts, save, func(cart *unsaved, err error) {
		s.suspects.add(cart.name)
		refused = cmp.Or(refused, err)
	})
	return refused
}

func (s *Store) markSaved(ctx context.Context, claims []*claim, carts [][]unsaved) (failed error) {
	var calls []pipeline.Call
	for i, c := range claims {
		if len(carts[i]) == 0 && c.listed == 0 {
			continue
		}
		keys, args := []string{c.unsaved, c.claim}, []string{s.idleTTL, s.maxAge, c.readAt}
		for _, cart := range carts[i] {
			if cart.done {
				s.suspects.remove(cart.name)
				keys = append(keys, cart.key)
				args = append(args, cart.name, strconv.FormatInt(cart.record.Version, 10))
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
