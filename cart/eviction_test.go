package cart_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const manyCarts = 10_000

func smallRedis(t *testing.T, db *database) *shop {
	srv := redistest.Start(t, redistest.Single, "--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru")
	return open(t, srv, cart.Config{Database: db})
}

// flood writes more cache entries than Redis has room for.
func (s *shop) flood() {
	value, tag := strings.Repeat("x", 8<<10), time.Now().UnixNano()
	for i := range 50 {
		cmds := make(rueidis.Commands, 16)
		for j := range cmds {
			cmds[j] = s.client.B().Set().Key(fmt.Sprint("cache:", tag, i, j)).Value(value).Ex(time.Hour).Build()
		}
		s.client.DoMulti(s.t.Context(), cmds...) // a full Redis may refuse some
	}
}

// visit calls for each of the numbered owners, and again while a full Redis says that nothing was changed.
func visit(t *testing.T, from, to int, call func(owner string) error) {
	const callers = 100
	deadline := time.Now().Add(3 * patience)
	together(callers, func(first int) {
		for i := from + first; i < to && !t.Failed(); i += callers {
			err := call(fmt.Sprint(i))
			for ; errors.Is(err, cart.ErrUnavailable) && time.Now().Before(deadline); err = call(fmt.Sprint(i)) {
				time.Sleep(10 * time.Millisecond)
			}
			assert.NoError(t, err)
		}
	})
}

func (s *shop) fill(from, to int) {
	for ; from < to; from += 2000 {
		visit(s.t, from, from+2000, func(owner string) error {
			_, err := s.Update(s.t.Context(), owner, cart.Add("bun", 2), cart.Add("cake", 1).WithAttributes(owner))
			return err
		})
		s.flood()
	}
}

func (s *shop) allComeBack() {
	s.flood()
	visit(s.t, 0, manyCarts, func(owner string) error {
		c, err := s.Get(s.t.Context(), owner)
		if err == nil {
			assert.Equal(s.t, "bun=2 cake=1("+owner+")", brief(c.Lines))
		}
		return err
	})
	assert.Greater(s.t, s.Stats().Restored, int64(manyCarts/10), "the flood must have evicted carts")
}

func TestCartsOutliveEviction(t *testing.T) {
	t.Parallel()
	s := smallRedis(t, newDatabase())
	s.another(flushOften)
	s.fill(0, manyCarts)
	s.allComeBack()
}

func TestCartsOutliveEvictionAndADeadFlusher(t *testing.T) {
	t.Parallel()
	db := newDatabase()
	s := smallRedis(t, db)
	s.fill(0, 2000)

	// The first flusher stores half of its batch, and is never heard of again.
	dead := make(chan struct{})
	db.onSave(func(records []cart.Record) error {
		db.mend()
		for _, record := range records[:len(records)/2] {
			db.put(record.Owner, record.Version, record.Data)
		}
		close(dead)
		<-t.Context().Done()
		return errDatabase
	})
	s.another(flushOften, func(c *cart.Config) { c.DatabaseTimeout = time.Hour })
	<-dead
	s.flood()

	s.another(flushOften)
	s.fill(2000, manyCarts)
	eventually(t, func() bool {
		db.mu.Lock()
		defer db.mu.Unlock()
		return len(db.rows) == manyCarts
	})
	s.allComeBack()
}

func TestAFullRedisRefusesChangesAndStillSaves(t *testing.T) {
	t.Parallel()
	db := newDatabase()
	s := smallRedis(t, db)
	s.addToAll([]string{"ada", "bob"})
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
	_, err := s.Update(t.Context(), "ada", cart.Add("bun", 1))
	assert.ErrorIs(t, err, cart.ErrUnavailable)
	s.holds("ada", "bun=1")
	require.NoError(t, s.Delete(t.Context(), "bob"))
	s.flush()
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "0")
	s.holds("ada", "bun=1")
	s.holds("bob", "")
	assert.NotZero(t, db.row("ada"))
}

func TestCartsWithNoDatabaseAreNotEvicted(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t, redistest.Single, "--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru"), cart.Config{})
	owners := numbered("ada", 100)
	s.addToAll(owners)
	s.flood()
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
	for _, owner := range owners {
		s.holds(owner, "bun=1")
	}
	s.holds("nobody", "")
}

func TestAPolicyThatEvictsAnyKey(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
	allow := func(c *cart.Config) { c.AllowEviction = true }
	plain := open(t, srv, cart.Config{})
	for _, err := range plain.useAll(t.Context(), "ada") {
		assert.ErrorIs(t, err, cart.ErrUnavailable)
		assert.ErrorContains(t, err, "allkeys-lru")
		assert.ErrorContains(t, err, "AllowEviction")
	}
	plain.another(allow).update("ada", cart.Add("bun", 1))

	db := newDatabase()
	saved := open(t, srv, cart.Config{Database: db})
	saved.update("guest", cart.Add("bun", 1))
	saved.evict("guest")
	saved.merge("guest", "ada", cart.MergeAdd)
	saved.evict("guest")
	saved.evict("ada")
	saved.holds("guest", "")
	saved.holds("ada", "bun=1")

	db.fail()
	_, err := saved.Update(t.Context(), "ada", cart.Add("bun", 1))
	assert.ErrorIs(t, err, cart.ErrOutcomeUnknown)
	saved.another(allow).update("ada", cart.Add("bun", 1))
	db.mend()
}

// Under such a policy, a write saves its cart at once. Most guests have no cart when they log in.
func TestMergingAGuestWithNoCartSavesNothing(t *testing.T) {
	t.Parallel()
	db := newDatabase()
	s := open(t, redistest.Start(t, redistest.Single, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru"), cart.Config{Database: db})
	s.update("ada", cart.Add("bun", 1))
	db.onSave(func([]cart.Record) error { return errDatabase })
	defer db.mend()
	assert.Equal(t, "bun=1", brief(s.merge("guest", "ada", cart.MergeAdd).Cart.Lines))
}
