package cart_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func numbered(prefix string, n int) []string {
	owners := make([]string, n)
	for i := range owners {
		owners[i] = fmt.Sprint(prefix, i)
	}
	return owners
}

func isBad(owner string) bool { return strings.HasPrefix(owner, "bad") }

func hasBad(records []cart.Record) bool {
	return slices.ContainsFunc(records, func(r cart.Record) bool { return isBad(r.Owner) })
}

func refuseBad(records []cart.Record) error {
	if hasBad(records) {
		return errDatabase
	}
	return nil
}

// eachRealSaved is eachSaved for tests with too many carts for miniredis.
func eachRealSaved(t *testing.T, test func(t *testing.T, s *shop, db *database)) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		db := newDatabase()
		test(t, open(t, srv, cart.Config{Database: db}), db)
	})
}

func TestOneFlushSavesEveryHealthyCart(t *testing.T) {
	eachRealSaved(t, func(t *testing.T, s *shop, db *database) {
		db.onSave(refuseBad)
		s.addToAll(numbered("bad", 300))
		s.addToAll(numbered("good", 100))
		assert.ErrorIs(t, s.Flush(t.Context()), errDatabase)
		for _, owner := range numbered("good", 100) {
			require.NotZero(t, db.row(owner))
		}
		assert.EqualValues(t, 300, s.Stats().Backlog)

		s.addToAll(numbered("good", 100))
		before := db.saves.Load()
		assert.ErrorIs(t, s.FlushRound(t.Context()), errDatabase)
		assert.EqualValues(t, 200, s.Stats().Saved)
		assert.EqualValues(t, 1+16, db.saves.Load()-before, "one batch, and then a few tries for the refused carts")
		assert.NotContains(t, strings.Join(s.keys(), " "), ":claim")

		db.mend()
		s.flush()
		assert.Zero(t, s.Stats().Backlog)
	})
}

func TestRoundsFindOneHealthyCartAmongRefusedOnes(t *testing.T) {
	eachRealSaved(t, func(t *testing.T, s *shop, db *database) {
		db.onSave(refuseBad)
		s.addToAll(append(numbered("bad", 60), "good"))
		for range 7 {
			assert.Error(t, s.FlushRound(t.Context()))
		}
		assert.NotZero(t, db.row("good"))
	})
}

func TestACartThatMakesSaveHangHoldsUpNoOther(t *testing.T) {
	eachRealSaved(t, func(t *testing.T, s *shop, db *database) {
		s.addToAll(append(numbered("good", 3), "bad"))
		db.onSave(func(records []cart.Record) error {
			if hasBad(records) {
				<-t.Context().Done()
			}
			return refuseBad(records)
		})
		hasty := s.another(func(c *cart.Config) { c.DatabaseTimeout = 20 * time.Millisecond })
		eventually(t, func() bool { return hasty.Flush(t.Context()) != nil && hasty.Stats().Backlog == 1 })
	})
}

func TestADatabaseThatIsDownGetsFewCalls(t *testing.T) {
	eachRealSaved(t, func(t *testing.T, s *shop, db *database) {
		s.addToAll(numbered("ada", 1200))
		calls := func(flush func(context.Context) error) int64 {
			before := db.saves.Load()
			assert.Error(t, flush(t.Context()))
			return db.saves.Load() - before
		}
		db.onSave(func([]cart.Record) error { return &net.OpError{Op: "dial", Err: errDatabase} })
		assert.EqualValues(t, 1, calls(s.Flush))
		db.fail()
		assert.EqualValues(t, 16, calls(s.FlushRound))
		assert.EqualValues(t, 1000, calls(s.Flush))

		before := db.loads.Load()
		for _, err := range s.LoadTogether(t.Context(), numbered("bob", 500)) {
			require.ErrorIs(t, err, errDatabase)
		}
		assert.EqualValues(t, 64, db.loads.Load()-before)
		db.mend()
	})
}

func TestARefusedOwnerFailsAlone(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		db.refuses = isBad
		for _, owners := range [][]string{append(numbered("good", 499), "bad"), append(numbered("bad", 31), "good")} {
			for i, err := range s.LoadTogether(t.Context(), owners) {
				require.Equal(t, isBad(owners[i]), err != nil, owners[i])
			}
		}

		db.put("ada", 1, bunCart(1, time.Now()))
		s.holds("ada", "bun=2")
		_, err := s.Get(t.Context(), "bad")
		assert.ErrorIs(t, err, cart.ErrUnavailable)
		assert.ErrorIs(t, err, errDatabase)
	})
}

func TestCheckGoesOnPastARefusedOwner(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		db.refuses = isBad
		for _, owner := range []string{"ada", "bad", "eve"} {
			s.redis("SET", owner, bunCart(1, time.Now()))
		}
		report, err := s.Check(t.Context())
		assert.ErrorIs(t, err, errDatabase)
		assert.Equal(t, cart.CheckReport{Checked: 2, Resaved: 2}, report)
		assert.NotZero(t, db.row("eve"))
	})
}

func TestARowOfAnotherSpellingIsNoEmptyCart(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		db.rows["ada"] = cart.Record{Owner: "Ada", Version: 1, Data: bunCart(1, time.Now())}
		_, err := s.Update(t.Context(), "ada", cart.Add("pie", 1))
		assert.ErrorIs(t, err, cart.ErrUnavailable)
		assert.ErrorContains(t, err, "byte for byte")
	})
}
