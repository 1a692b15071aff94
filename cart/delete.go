package cart

import (
	"context"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
)

// Delete removes an owner's cart for good, even one that cannot be read. With a
// database it also empties the row, and returns ErrPending if that has to wait.
// After Redis's clock went back, it can miss a newer row whose cart is not in Redis.
func (s *Store) Delete(ctx context.Context, owner string) (err error) {
	at, err := s.enter(owner)
	if err != nil {
		return err
	}
	defer s.leave(ctx, &err)
	if err := ctx.Err(); err != nil {
		return errs.Wrap(ErrUnavailable, err)
	}

	remove := deleteScript.Call(s.appendKeys(nil, at), at.name)
	remove.Durable = true
	err = s.redis.Do(ctx, remove).Error()
	switch {
	case err != nil && changedNoCart(err):
		return errs.Wrap(ErrUnavailable, err)
	case err != nil:
		return errs.Wrap(ErrOutcomeUnknown, err)
	case s.cfg.Database == nil:
		return nil
	}
	saving, cancel := service.Either(ctx, s.svc.Stopping)
	defer cancel()
	if err := s.save(saving, s.newBudget(fullPatience), claimsOn(at)); err != nil {
		return errs.Wrap(ErrPending, err)
	}
	return nil
}
