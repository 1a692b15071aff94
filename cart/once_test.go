package cart_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cart"
)

func TestOnceRemembers64Updates(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		request := []cart.Op{cart.IfVersion(0), cart.Once("r"), cart.Add("bun", 1)}
		s.update("ada", request...)
		var last cart.Cart
		for range 63 {
			last = s.update("ada", cart.Add("pie", 1))
		}
		assert.Equal(t, last, s.update("ada", request...))
		s.update("ada", cart.Add("pie", 1))
		s.update("ada", request[1:]...)
		s.holds("ada", "bun=2 pie=64")
	})
}

func TestOnceCountsAnUpdateThatChangedNothing(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		s.update("ada", cart.Once("r"), cart.Clear())
		s.update("ada", cart.Add("bun", 1))
		s.update("ada", cart.Once("r"), cart.Clear())
		s.holds("ada", "bun=1")
	})
}

func TestALostReplyCountsOnce(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.onNext("update", loseReply)
		assert.Equal(t, "bun=99", brief(s.update("ada", cart.IfVersion(0), cart.Add("bun", 99)).Lines))
	})
}

func TestALateCopyChangesNothing(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		for _, owner := range []string{"with a cart", "without"} {
			s.update("with a cart", cart.Add("pie", 1))
			arrive := s.delayNext("update")
			s.update(owner, cart.Clear())
			s.update(owner, cart.Add("bun", 1))
			arrive()
			s.holds(owner, "bun=1")
		}
	})
}

func TestARefusalIsNotFinalWhileACopyIsOnItsWay(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.update("ada", cart.Add("bun", 99))
		arrive := s.delayNext("update")
		_, err := s.Update(t.Context(), "ada", cart.Add("bun", 1))
		assert.ErrorIs(t, err, cart.ErrOutcomeUnknown)
		s.update("ada", cart.Clear())
		arrive()
		s.holds("ada", "bun=1")
	})
}

func TestWithNoAnswerTheOutcomeIsUnknown(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.intercept(func(_ string, cmd []string, send func()) error { return loseReply(cmd, send) })
		_, err := s.Update(t.Context(), "ada", cart.Once("r"), cart.Add("bun", 1))
		assert.ErrorIs(t, err, cart.ErrOutcomeUnknown)
		assert.ErrorIs(t, err, errLost)
		_, err = s.Get(t.Context(), "ada")
		assert.ErrorIs(t, err, cart.ErrUnavailable)
		assert.ErrorIs(t, s.Delete(t.Context(), "bob"), cart.ErrOutcomeUnknown)
		s.mend()
		s.update("ada", cart.Once("r"), cart.Add("bun", 1))
		s.holds("ada", "bun=1")
	})
}

func TestAnEndedContextChangesNothing(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.update("ada", cart.Add("bun", 1))
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for _, err := range s.callAll(ctx, "ada") {
			assert.ErrorIs(t, err, cart.ErrUnavailable)
			assert.ErrorIs(t, err, context.Canceled)
		}
		s.holds("ada", "bun=1")
	})
}
