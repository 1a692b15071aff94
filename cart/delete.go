package cart

import (
	"context"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

// Delete removes an owner's cart for good, even one that cannot be read. With a
// database it also empties the row, and returns ErrPending if that has to wait.
func (s *Store) Delete(ctx context.Context, owner string) (err error) {
	at, err := s.enter(owner)
	if err != nil {
		return err
	}
	defer s.leave(ctx, &err)
	if err := ctx.Err(); err != nil {
		return &failure{ErrUnavailable, err}
	}

	remove := command.Command{Name: "UNLINK", Keys: []string{at.key}}
	if s.cfg.Database != nil {
		remove = deleteScript.Call([]string{at.key, at.unsaved}, at.name)
	}
	switch err := s.redis.Do(ctx, remove).Error(); {
	case err != nil && changedNoCart(err):
		return &failure{ErrUnavailable, err}
	case err != nil:
		return &failure{ErrOutcomeUnknown, err}
	case s.cfg.Database == nil:
		return nil
	}
	saving, cancel := service.Either(ctx, s.svc.Stopping)
	defer cancel()
	if err := s.save(saving, s.newEffort(fullPatience), claimsOn(at)); err != nil {
		return &failure{ErrPending, err}
	}
	return nil
}
