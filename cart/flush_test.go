package cart_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func flushOften(c *cart.Config) { c.FlushEvery = 50 * time.Millisecond }

// neighbours gives carts to owners who share a partition.
func (s *shop) neighbours(n int) (owners []string) {
	partition, _, _ := strings.Cut(s.KeyOf("ada"), "}")
	for i := 0; len(owners) < n; i++ {
		if owner := fmt.Sprint(i); strings.HasPrefix(s.KeyOf(owner), partition+"}") {
			owners = append(owners, owner)
		}
	}
	s.addToAll(owners)
	return owners
}

func (s *shop) addToAll(owners []string) {
	together(len(owners), func(i int) {
		_, err := s.Update(s.t.Context(), owners[i], cart.Add("bun", 1))
		assert.NoError(s.t, err)
	})
}

func TestACartHasNoTTLUntilItIsSaved(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		for range 2 {
			s.addToAll([]string{"ada", "bob", "eve"})
			s.get("ada")
			assert.Negative(t, s.ttl("ada"))
			s.flush()
			s.expiresIn("ada", 7*day)
		}
		s.flush()
		assert.EqualValues(t, 2, db.saves.Load(), "one batch for each flush that had work")
		assert.Equal(t, cart.Stats{Reads: 2, Updates: 6, Saved: 6}, s.Stats())
	})
}

func TestAChangeDuringASaveStaysUnsaved(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.update("ada", cart.Add("bun", 1))
		finish := db.stall(t, func() error { return s.Flush(t.Context()) })
		latest := s.update("ada", cart.Add("bun", 1))
		require.NoError(t, finish())
		assert.Negative(t, s.ttl("ada"))
		s.flush()
		assert.Equal(t, latest.Version, db.row("ada").Version)
	})
}

func TestChangesGoOnWhileTheDatabaseIsDown(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		owners := []string{"a", "b", "c", "d", "e"}
		s.addToAll(owners)
		s.flush()
		db.fail()
		s.addToAll(owners)
		err := s.Flush(t.Context())
		assert.ErrorIs(t, err, cart.ErrPending)
		assert.ErrorIs(t, err, errDatabase)
		assert.Negative(t, s.ttl("a"))

		other := s.another(flushOften)
		eventually(t, func() bool { return other.Stats().Backlog == 5 && other.Stats().SaveErrors > 0 })
		db.mend()
		eventually(t, func() bool { return other.Stats().Backlog == 0 })
		for _, owner := range owners {
			assert.Equal(t, s.text(owner), db.row(owner).Data)
		}
	})
}

func TestADatabaseThatHangsOrPanicsIsAnError(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.update("ada", cart.Add("bun", 1))
		db.onSave(func([]cart.Record) error { panic("oops") })
		assert.ErrorContains(t, s.Flush(t.Context()), "oops")
		db.onSave(func([]cart.Record) error { <-t.Context().Done(); return errDatabase })
		hasty := s.another(func(c *cart.Config) { c.DatabaseTimeout = 10 * time.Millisecond })
		assert.ErrorIs(t, hasty.Flush(t.Context()), context.DeadlineExceeded)
		assert.Negative(t, s.ttl("ada"))
	})
}

func TestARefusedCartHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		db := newDatabase()
		s := open(t, srv, cart.Config{Database: db})
		s.update("ada", cart.Add("bun", 1))
		owners := s.neighbours(220)
		db.onSave(func(records []cart.Record) error {
			if slices.ContainsFunc(records, func(r cart.Record) bool { return r.Owner == "ada" }) {
				return errDatabase
			}
			return nil
		})
		assert.ErrorIs(t, s.Flush(t.Context()), cart.ErrPending)
		assert.EqualValues(t, 1, s.Stats().Backlog)
		assert.Negative(t, s.ttl("ada"))
		for _, owner := range owners {
			require.NotZero(t, db.row(owner))
		}
	})
}

func TestUnreadableCartsHoldUpNoOther(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		db := newDatabase()
		s := open(t, srv, cart.Config{Database: db})
		for _, owner := range s.neighbours(100) { // all that a flusher takes at a time
			s.redis("SET", owner, "?")
		}
		s.update("ada", cart.Add("bun", 1))
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		assert.ErrorIs(t, s.Flush(ctx), cart.ErrUnreadable)
		assert.NotZero(t, db.row("ada"))
		assert.EqualValues(t, 100, s.Stats().Backlog)
	})
}

func TestFlushEndsUnderConstantWrites(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		db := newDatabase()
		s := open(t, srv, cart.Config{Database: db})
		owners := s.neighbours(150)
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		db.onSave(func([]cart.Record) error { // every save is out of date before it ends
			if s.addToAll(owners); db.saves.Load() == 10 {
				giveUp()
			}
			return nil
		})
		require.NoError(t, s.Flush(ctx))
		db.mend()
		for _, owner := range owners {
			require.NotZero(t, db.row(owner))
		}
	})
}

func TestAStuckFlusherHoldsUpNoCart(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.update("ada", cart.Add("bun", 1))
		stuck := make(chan struct{})
		db.onSave(func([]cart.Record) error {
			db.mend()
			close(stuck)
			<-t.Context().Done()
			return errDatabase
		})
		s.another(flushOften, func(c *cart.Config) { c.DatabaseTimeout = time.Hour })
		<-stuck
		s.another(flushOften)
		eventually(t, func() bool { return db.row("ada").Data != "" })
	})
}

func TestOnlyFlushIgnoresAClaim(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		claim := strings.TrimSuffix(s.KeyOf("ada"), "c:ada") + "claim"
		require.NoError(t, s.client.Do(t.Context(), s.client.B().Set().Key(claim).Value("1").Build()).Error())
		s.update("ada", cart.Add("bun", 1))
		s.another(flushOften)
		for range 2 {
			bob := s.update("bob", cart.Add("bun", 1))
			eventually(t, func() bool { return db.row("bob").Version == bob.Version })
		}
		assert.Zero(t, db.row("ada"))
		s.flush()
		assert.NotZero(t, db.row("ada"))
	})
}

func TestCloseFlushes(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.update("ada", cart.Add("bun", 1))
		db.fail()
		assert.ErrorIs(t, s.another().Close(), cart.ErrPending)
		db.mend()
		require.NoError(t, s.Close())
		assert.Equal(t, s.text("ada"), db.row("ada").Data)

		assert.NoError(t, s.Close())
		_, err := s.Check(t.Context())
		for _, err := range append(s.callAll(t.Context(), "ada"), err, s.Flush(t.Context())) {
			assert.ErrorIs(t, err, cart.ErrClosed)
		}
	})
}
