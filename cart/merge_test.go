package cart_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// crash returns a context that ends as a process would: at the next run of a
// script, before or after Redis has run it.
func (s *shop) crash(script string, after bool) context.Context {
	ctx, cancel := context.WithCancel(s.t.Context())
	s.t.Cleanup(cancel)
	s.onNext(script, func(_ []string, send func()) error {
		if after {
			send()
		}
		cancel()
		return errLost
	})
	return ctx
}

func (s *shop) crashMerge(guest, user, script string, after bool) {
	s.t.Helper()
	_, err := s.Merge(s.crash(script, after), guest, user, cart.MergeAdd)
	require.ErrorIs(s.t, err, cart.ErrOutcomeUnknown)
}

func TestMergeClampsAndReports(t *testing.T) {
	each(t, cart.Config{MaxQuantity: 5}, func(t *testing.T, s *shop) {
		s.update("guest", cart.Add("bun", 4))
		s.update("ada", cart.Add("bun", 3))
		merged := s.merge("guest", "ada", cart.MergeAdd)
		assert.Equal(t, "bun=5", brief(merged.Cart.Lines))
		assert.Equal(t, "bun=2", brief(merged.Cut))
		assert.Equal(t, cart.Merged{Cart: merged.Cart}, s.merge("guest", "ada", cart.MergeAdd))
		s.holds("guest", "")
		assert.EqualValues(t, 1, s.Stats().Merges)
	})
}

func TestMergeKeepsWhatTheUserChose(t *testing.T) {
	each(t, cart.Config{MaxLines: 4}, func(t *testing.T, s *shop) {
		for mode, want := range map[cart.MergeMode]string{
			cart.MergeAdd: "!a=5(user) b=5 c=1 !d=1(guest)",
			cart.MergeMax: "!a=3(user) b=4 c=1 !d=1(guest)",
		} {
			user := string(mode)
			s.update(user, cart.Add("a", 2).WithAttributes("user"), cart.SelectAll(false), cart.Add("b", 4), cart.Add("c", 1))
			s.update("guest", cart.Add("d", 1).WithAttributes("guest"), cart.SelectAll(false), cart.Add("e", 7),
				cart.Add("a", 3).WithAttributes("guest"), cart.Add("b", 1).WithAttributes("guest"))
			assert.Equal(t, "e=7", brief(s.merge("guest", user, mode).Cut))
			s.holds(user, want)
		}
	})
}

func TestMergeCountsOnceAfterAFaultAtAnyStep(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		for _, script := range []string{"take", "apply", "drop"} {
			for _, fault := range []string{"crash before", "crash after", "lost reply", "late copy"} {
				guest, user := "guest, "+script+", "+fault, script+", "+fault
				s.update(guest, cart.Add("bun", 4))
				s.update(user, cart.Add("bun", 3))
				arrive := func() {}
				switch fault {
				case "lost reply":
					s.onNext(script, loseReply)
				case "late copy":
					arrive = s.delayNext(script)
				default:
					s.crashMerge(guest, user, script, fault == "crash after")
				}
				s.merge(guest, user, cart.MergeAdd)
				s.update(guest, cart.Add("pie", 1))
				arrive()
				s.holds(user, "bun=7")
				s.holds(guest, "pie=1")
			}
		}
	})
}

func TestALateCopyOfAnEmptyMergeTakesNothing(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		s.update("pending", cart.Add("pie", 1))
		s.crashMerge("pending", "ada", "take", true)
		for _, guest := range []string{"empty", "pending"} {
			arrive := s.delayNext("take")
			s.merge(guest, "ada", cart.MergeAdd)
			s.update(guest, cart.Add("bun", 1))
			arrive()
			s.holds(guest, "bun=1")
		}
	})
}

func TestALateDropSparesTheNextMerge(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		s.update("guest", cart.Add("bun", 1))
		arrive := s.delayNext("drop")
		s.merge("guest", "ada", cart.MergeAdd)
		s.update("guest", cart.Add("pie", 1))
		s.crashMerge("guest", "ada", "take", true)
		arrive()
		s.merge("guest", "ada", cart.MergeAdd)
		s.holds("ada", "bun=1 pie=1")
	})
}

func TestABusyCartRemembersAMerge(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.update("guest", cart.Add("bun", 60))
		s.update("ada", cart.Add("bun", 60))
		s.crashMerge("guest", "ada", "apply", true)
		for range 70 {
			s.update("ada", cart.Add("bun", -1))
		}
		assert.Equal(t, "bun=21", brief(s.merge("guest", "ada", cart.MergeAdd).Cut))
		s.holds("ada", "bun=29")
	})
}

func TestAMergeThatWasCutShortOutlastsOtherMerges(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		s := open(t, srv, cart.Config{})
		s.update("guest", cart.Add("bun", 1))
		s.crashMerge("guest", "ada", "apply", true)
		for range 70 {
			s.update("other", cart.Add("pie", 1))
			s.merge("other", "ada", cart.MergeAdd)
		}
		s.merge("guest", "ada", cart.MergeAdd)
		s.holds("ada", "bun=1 pie=70")
	})
}

func TestAPendingMergeGoesToItsOwnUser(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.update("guest", cart.Add("bun", 1))
		s.crashMerge("guest", "ada", "take", true)
		s.update("guest", cart.Add("pie", 1))
		assert.Equal(t, "pie=1", brief(s.merge("guest", "bob", cart.MergeMax).Cart.Lines))
		s.holds("ada", "bun=1")
	})
}

func TestAnUpdateLeavesAPendingMergeAlone(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.update("guest", cart.Add("bun", 1))
		s.crashMerge("guest", "ada", "take", true)
		s.update("guest", cart.Add("bun", 10))
		s.holds("guest", "bun=10")
		assert.Equal(t, "bun=11", brief(s.merge("guest", "ada", cart.MergeAdd).Cart.Lines))
	})
}

func TestAMergeThatMovedLinesNeverSaysUnavailable(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.update("guest", cart.Add("bun", 1))
		s.crashMerge("guest", "ada", "take", true)
		s.onNext("drop", func(_ []string, send func()) error {
			send()
			s.intercept(func(script string, _ []string, send func()) error {
				if script == "get" {
					return errLost
				}
				send()
				return nil
			})
			return nil
		})
		_, err := s.Merge(t.Context(), "guest", "ada", cart.MergeAdd)
		assert.ErrorIs(t, err, cart.ErrOutcomeUnknown)
	})
}

func TestAdditionsDuringAMergeWaitForTheNext(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		tab := s.another()
		s.update("guest", cart.Add("bun", 1))
		s.intercept(func(script string, _ []string, send func()) error {
			send()
			if script == "take" || script == "apply" || script == "drop" {
				_, err := tab.Update(t.Context(), "guest", cart.Add("bun", 10))
				assert.NoError(t, err)
			}
			return nil
		})
		s.merge("guest", "ada", cart.MergeAdd)
		tab.holds("ada", "bun=1")
		tab.holds("guest", "bun=30")
	})
}

func TestRivalMergesLoseNothing(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		together(8, func(i int) {
			for range 4 {
				_, err := s.Update(t.Context(), "guest", cart.Add("bun", 1))
				assert.NoError(t, err)
				_, err = s.Merge(t.Context(), "guest", fmt.Sprint("user", i%2), cart.MergeAdd)
				assert.NoError(t, err)
			}
		})
		s.holds("guest", "")
		s.merge("user1", "user0", cart.MergeAdd)
		s.holds("user0", "bun=32")
	})
}
