package cart

import (
	"context"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
)

// How long lua/update.lua keeps an update's ID.
const (
	keepBrief   = "brief"
	keepLasting = "lasting"
)

// Get returns an owner's cart, and renews its IdleTTL. An owner without one gets
// the zero Cart. If Redis lacks the cart and the database cannot be read, the error
// is ErrUnavailable, never an empty cart.
func (s *Store) Get(ctx context.Context, owner string) (_ Cart, err error) {
	at, err := s.enter(owner)
	if err != nil {
		return Cart{}, err
	}
	defer s.leave(ctx, &err)
	s.counters.reads.Add(1)
	return s.get(ctx, at)
}

func (s *Store) get(ctx context.Context, at address) (Cart, error) {
	r, err := s.run(ctx, getScript, at)
	if err != nil {
		return Cart{}, errs.Relabel(err, ErrUnavailable)
	}
	return s.cartFrom(r.text)
}

// Update applies up to 1,000 operations in order, all or none, and returns the
// cart. The limits apply to the result, and refuse only growth: a cart that is
// over a lowered limit can still shrink.
//
// A lost reply is asked for again, and the change counts once. If no answer comes
// at all, or ctx ends after sending, the error is ErrOutcomeUnknown. The same goes if too
// few replicas confirm the change, or if it must be saved at once (see AllowEviction) and cannot be.
func (s *Store) Update(ctx context.Context, owner string, ops ...Op) (_ Cart, err error) {
	at, err := s.enter(owner)
	if err != nil {
		return Cart{}, err
	}
	defer s.leave(ctx, &err)
	u, err := compile(ops)
	if err != nil {
		return Cart{}, err
	}
	if len(ops) == 0 {
		return s.get(ctx, at)
	}

	id, keep := u.id, keepLasting
	if id == "" {
		id, keep = newID(), keepBrief
	}
	var room [6]string
	args := append(append(room[:0], s.maxQuantity, s.maxLines, id, keep, u.version), u.operations...)
	began := time.Now()
	r, err := s.runWith(ctx, updateScript, at, args, func() {
		if keep == keepBrief {
			// This attempt may itself take a RedisTimeout to arrive.
			args[3] = strconv.FormatInt((time.Since(began) + s.cfg.RedisTimeout).Milliseconds(), 10)
		}
	})
	switch {
	case err != nil:
		return Cart{}, err
	case r.word == "":
		s.counters.updates.Add(1)
		return s.cartFrom(r.text)
	case r.doubt != nil:
		// The attempt that got no answer may arrive when the cart has room for it, or
		// the cart is so busy that it may have applied that attempt and forgotten it.
		return Cart{}, errs.Wrap(ErrOutcomeUnknown, r.doubt)
	}
	s.counters.refused.Add(1)
	return Cart{}, s.refusal(r)
}

func (s *Store) refusal(r reply) error {
	number, _ := strconv.ParseInt(r.text, 10, 64)
	switch r.word {
	case "version":
		return &RefusalError{Reason: ErrVersionMismatch, Version: number}
	case "lines":
		return &RefusalError{Reason: ErrTooManyLines, Requested: number, Limit: int64(s.cfg.MaxLines)}
	}
	sku, variant, _ := parseName(r.more)
	return &RefusalError{Reason: ErrQuantityLimit, SKU: sku, Variant: variant, Requested: number, Limit: s.cfg.MaxQuantity}
}

// cartFrom parses a script's reply, which is empty if there is no cart.
func (s *Store) cartFrom(text string) (Cart, error) {
	if text == "" {
		return Cart{}, nil
	}
	parsed, ok := parseCart(text)
	if !ok {
		return Cart{}, s.unreadable()
	}
	return parsed.Cart, nil
}

func (s *Store) unreadable() error {
	s.counters.unreadable.Add(1)
	return ErrUnreadable
}
