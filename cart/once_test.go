package cart_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cart"
)

func (s *shop) churn(owner string, updates int, ops ...cart.Op) {
	for range updates {
		s.update(owner, append(ops, cart.SetQuantity("pie", 1))...)
	}
}

func TestOnceOutlastsOtherUpdates(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		request := []cart.Op{cart.IfVersion(0), cart.Once("r"), cart.Add("bun", 1)}
		s.update("ada", request...)
		for i := range 70 {
			s.churn("ada", 1)
			s.churn("ada", 1, cart.Once(fmt.Sprint(i)))
		}
		assert.Equal(t, s.get("ada"), s.update("ada", request...))
		assert.Len(t, s.ids("ada"), 71*10+1+64*10)
	})
}

func (s *shop) ids(owner string) string {
	text := s.text(owner)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func TestACartKeeps2000LastingIDs(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		ids := "GfEGS2GdSd" + strings.Repeat("A", 19_980) // Once("request-1"), and 1,998 more
		s.redis("SET", "ada", fmt.Sprintf("v1 cart 1 %d 0 0 0 %d\n\n%s", time.Now().UnixMilli(), len(ids), ids))
		s.churn("ada", 1)
		s.churn("ada", 1, cart.Once("a"))
		s.update("ada", cart.Once("request-1"), cart.Clear())
		s.holds("ada", "pie=1")
		s.churn("ada", 1, cart.Once("b"))
		assert.Len(t, s.ids("ada"), 2000*10+1+10)
	})
}

func TestAResendToABusyCartNeverCountsTwice(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		tab := s.another()
		s.onNext("update", func(_ []string, send func()) error {
			send()
			tab.churn("ada", 64)
			return errLost
		})
		_, err := s.Update(t.Context(), "ada", cart.Add("bun", 1))
		assert.ErrorIs(t, err, cart.ErrOutcomeUnknown)
		s.holds("ada", "bun=1 pie=1")

		arrive := s.delayNext("update")
		s.update("bob", cart.Add("bun", 1))
		s.churn("bob", 64)
		arrive()
		s.holds("bob", "bun=1 pie=1")
	})
}

func TestAResendToAQuietCartIsApplied(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		s.redis("SET", "ada", fmt.Sprintf("v1 cart 1 %d 0 0 0 641\n\n.%s", time.Now().Add(-day).UnixMilli(), strings.Repeat("A", 640)))
		s.delayNext("update")
		s.update("ada", cart.Add("bun", 1))
		s.holds("ada", "bun=1")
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
			assert.NotErrorIs(t, err, cart.ErrUnavailable)
			assert.NotErrorIs(t, err, cart.ErrOutcomeUnknown)
			assert.ErrorIs(t, err, context.Canceled)
		}
		s.holds("ada", "bun=1")
	})
}
