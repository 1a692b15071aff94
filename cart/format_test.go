package cart_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// The texts and keys in this file are in users' Redis and databases. They must not change.
const (
	storedLines = "\nbun: 6 1 4000000000000 -\nrye+cake:f%C3%BCr+Ada%3A 1 0 4000000000000 AP8K"
	// A cart that has applied Once("request-1"), and is in the middle of a merge.
	storedCart = "v1 cart 4000000000000000 4000000000000 2 73 51 10" + storedLines +
		"\nAAAAAAAAAA||BBBBBBBBBB b%7Bob%7D max\npie: 3 1 7 cDE\nGfEGS2GdSd"
)

func TestAStoredCartIsUnderstood(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.redis("SET", "ada", storedCart)
		at := time.UnixMilli(4e12)
		assert.Equal(t, cart.Cart{Version: 4e15, Lines: []cart.Line{
			{SKU: "bun", Quantity: 6, Selected: true, UpdatedAt: at},
			{SKU: "rye cake", Variant: "für Ada:", Quantity: 1, UpdatedAt: at, Attributes: "\x00\xff\n"},
		}}, s.update("ada", cart.Once("request-1"), cart.Clear()))
		s.merge("ada", "eve", cart.MergeAdd)
		s.holds("b{ob}", "pie=3(p1)")
		assert.Contains(t, s.text("b{ob}"), "\nBBBBBBBBBB||\n")
	})
}

func TestWhatIsWritten(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		stamps := strings.NewReplacer("4000000000000000", `\d{16}`, "4000000000000", `\d{13}`)
		matches := func(want, owner string) {
			assert.Regexp(t, "^"+stamps.Replace(regexp.QuoteMeta(want))+"$", s.text(owner))
		}
		c := s.update("ada", cart.Once("request-1"),
			cart.Add("rye cake", 1).WithVariant("für Ada:"), cart.Clear(), cart.Add("bun", 6),
			cart.Add("rye cake", 1).WithVariant("für Ada:").WithAttributes("\x00\xff\n"), cart.Select("rye cake", false).WithVariant("für Ada:"))
		matches("v1 cart 4000000000000000 4000000000000 2 73 0 10"+storedLines+"\n\nGfEGS2GdSd", "ada")
		s.get("nobody")
		matches("v1 none 0 0 0 0 0 0\n\n", "nobody")

		s.flush()
		assert.Equal(t, cart.Record{Owner: "ada", Version: c.Version, UpdatedAt: c.Lines[0].UpdatedAt, Data: s.text("ada")}, db.row("ada"))
		require.NoError(t, s.Delete(t.Context(), "ada"))
		matches("v1 none 4000000000000000 4000000000000 0 0 0 0\n\n", "ada")
	})
}

func TestKeys(t *testing.T) {
	t.Parallel()
	db := newDatabase()
	s := open(t, redistest.Start(t, redistest.Mini), cart.Config{Name: "shop", Database: db})
	s.update("b{o b}:*", cart.Add("bun", 1))
	finish := db.stall(t, func() error { return s.Flush(t.Context()) })
	assert.Equal(t, []string{"cart:shop:{47996}:c:b%7Bo+b%7D%3A%2A", "cart:shop:{47996}:unsaved"}, s.keys())
	assert.Equal(t, "cart:shop:{3124}:c:ada", s.KeyOf("ada"))
	assert.NoError(t, finish())
}

func TestAnUnreadableCartIsLeftAlone(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		good := bunCart(1, time.Now())
		s.update("other", cart.Add("pie", 1))
		for _, text := range []string{
			"", "{}", "v2" + good[2:], good[:len(good)-1], good + "x",
			strings.Replace(good, "cart", "card", 1), strings.Replace(good, "bun: 2", "bun: x", 1),
		} {
			s.redis("SET", "ada", text)
			for i, err := range s.useAll(t.Context(), "ada") {
				assert.ErrorIs(t, err, cart.ErrUnreadable, "call %d on %q", i, text)
			}
			assert.Equal(t, text, s.text("ada"))
			s.holds("other", "pie=1")
		}
		s.evict("ada")
		s.redis("HSET", "ada", "bun", "1")
		_, err := s.Get(t.Context(), "ada")
		assert.ErrorIs(t, err, cart.ErrUnreadable)
		assert.EqualValues(t, 7*4+1, s.Stats().Unreadable)
		require.NoError(t, s.Delete(t.Context(), "ada"))
		assert.Zero(t, s.get("ada"))
	})
}
