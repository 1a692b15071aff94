package cart_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
)

func together(n int, call func(i int)) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { call(i) })
	}
	calls.Wait()
}

// refuses requires that an update of Ada's cart is refused, and changes nothing.
func (s *shop) refuses(want cart.RefusalError, ops ...cart.Op) {
	s.t.Helper()
	const owner = "ada"
	before := s.text(owner)
	_, err := s.Update(s.t.Context(), owner, ops...)
	var refusal *cart.RefusalError
	require.ErrorAs(s.t, err, &refusal)
	assert.ErrorIs(s.t, err, want.Reason)
	assert.Equal(s.t, want, *refusal)
	assert.Equal(s.t, before, s.text(owner))
}

func TestConcurrentAddsAllCount(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		tabs := []*shop{s, s.another()}
		together(50, func(i int) {
			_, err := tabs[i%2].Update(t.Context(), "ada", cart.Add(fmt.Sprint("sku", i), 1))
			assert.NoError(t, err)
			_, err = tabs[i%2].Update(t.Context(), "bob", cart.Add("bun", 1))
			assert.NoError(t, err)
		})
		assert.Len(t, s.get("ada").Lines, 50)
		s.holds("bob", "bun=50")
	})
}

func TestOperations(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		assert.Zero(t, s.get("ada"))
		assert.Zero(t, s.update("ada", cart.Remove("bun")))
		assert.Empty(t, s.keys())

		bought := []cart.Line{{SKU: "bun", Quantity: 2}, {SKU: "cake", Variant: "A", Quantity: 1}, {SKU: "gone", Quantity: 1}}
		for _, step := range []struct {
			op   cart.Op
			want string
		}{
			{cart.Add("bun", 2).WithAttributes("p"), "bun=2(p)"},
			{cart.Add("cake", 1).WithVariant("A"), "bun=2(p) cake/A=1"},
			{cart.SetQuantity("cake", 3).WithVariant("B"), "bun=2(p) cake/A=1 cake/B=3"},
			{cart.Select("cake", false).WithVariant("B"), "bun=2(p) cake/A=1 !cake/B=3"},
			{cart.Remove("cake"), "bun=2(p) cake/A=1 !cake/B=3"},
			{cart.Add("bun", 1), "bun=3(p) cake/A=1 !cake/B=3"},
			{cart.RemoveBought(bought...), "bun=1(p) !cake/B=3"},
			{cart.SelectAll(false), "!bun=1(p) !cake/B=3"},
			{cart.Add("bun", 0).WithAttributes(""), "!bun=1 !cake/B=3"},
			{cart.Add("bun", -5), "!cake/B=3"},
			{cart.Add("bun", 1), "!cake/B=3 bun=1"},
			{cart.SelectAll(true), "cake/B=3 bun=1"},
			{cart.Clear(), ""},
		} {
			before := s.get("ada").Version
			c := s.update("ada", step.op)
			require.Equal(t, step.want, brief(c.Lines))
			assert.Greater(t, c.Version, before)
			assert.Equal(t, c, s.update("ada"), "no operations is a read")
		}
	})
}

// An update of one stored line takes a shorter way through the script, unless it has IfVersion.
func TestBothWaysToChangeOneLineAgree(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		for _, sku := range []string{"bun", "pie", "tart"} {
			for i, op := range []cart.Op{
				cart.Add(sku, 1), cart.Add(sku, -2), cart.Add(sku, 97), cart.Add(sku, 98), cart.SetQuantity(sku, 10),
				cart.Add(sku, 1).WithAttributes("new"), cart.Add(sku, 0).WithAttributes(""), cart.Select(sku, true),
			} {
				short, long := fmt.Sprint("short", sku, i), fmt.Sprint("long", sku, i)
				fill := []cart.Op{cart.Add("bun", 2), cart.Add("pie", 2).WithAttributes("old"), cart.Add("tart", 2), cart.Select("pie", false)}
				s.update(short, fill...)
				want, wantErr := s.Update(t.Context(), long, op, cart.IfVersion(s.update(long, fill...).Version))
				for range 2 {
					got, err := s.Update(t.Context(), short, op, cart.Once("request"))
					assert.Equal(t, wantErr, err, short)
					assert.Equal(t, brief(want.Lines), brief(got.Lines), short)
				}
			}
		}
	})
}

func TestOnlyAChangedLineGetsANewTime(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		for i, op := range []cart.Op{cart.Add("bun", 1), cart.Select("bun", false), cart.SelectAll(false)} {
			s.redis("SET", "ada", bunCart(1, time.Now()))
			assert.Equal(t, time.UnixMilli(5), s.update("ada", cart.Add("pie", 1), cart.SelectAll(true)).Lines[0].UpdatedAt)
			assert.WithinDuration(t, time.Now(), s.update("ada", op).Lines[0].UpdatedAt, patience, i)
		}
	})
}

func TestLimitsJudgeTheResult(t *testing.T) {
	each(t, cart.Config{MaxQuantity: 5, MaxLines: 2}, func(t *testing.T, s *shop) {
		s.update("ada", cart.Add("a", 9), cart.Add("b", 1), cart.Add("c", 1), cart.Add("a", -4), cart.Remove("b"))
		s.holds("ada", "a=5 c=1")
		s.refuses(cart.RefusalError{Reason: cart.ErrQuantityLimit, SKU: "x y", Variant: "v", Requested: 6, Limit: 5},
			cart.Remove("c"), cart.Add("x y", 6).WithVariant("v"))
		s.refuses(cart.RefusalError{Reason: cart.ErrTooManyLines, Requested: 3, Limit: 2}, cart.Add("c", 1), cart.Add("d", 1))
		assert.Equal(t, cart.Stats{Reads: 1, Updates: 1, Refused: 2}, s.Stats())
	})
}

func TestALoweredLimitTrapsNoCart(t *testing.T) {
	each(t, cart.Config{}, func(_ *testing.T, s *shop) {
		s.update("ada", cart.Add("a", 9), cart.Add("b", 9), cart.Add("c", 1), cart.Add("d", 1))
		low := s.another(func(c *cart.Config) { c.MaxQuantity, c.MaxLines = 2, 1 })
		low.update("ada", cart.Add("a", -1), cart.Select("b", false), cart.Add("c", 1))
		low.update("ada", cart.Remove("d"))
		low.refuses(cart.RefusalError{Reason: cart.ErrQuantityLimit, SKU: "a", Requested: 9, Limit: 2}, cart.Add("a", 1))
		low.refuses(cart.RefusalError{Reason: cart.ErrTooManyLines, Requested: 4, Limit: 1}, cart.Add("e", 1))
		low.update("guest", cart.Add("a", 1))
		low.merge("guest", "ada", cart.MergeAdd)
		low.holds("ada", "a=8 !b=9 c=2")
	})
}

func TestIfVersionLetsOneRivalWin(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		s.refuses(cart.RefusalError{Reason: cart.ErrVersionMismatch}, cart.IfVersion(7), cart.Add("bun", 1))
		version := s.update("ada", cart.IfVersion(0), cart.Add("bun", 1)).Version
		s.refuses(cart.RefusalError{Reason: cart.ErrVersionMismatch, Version: version}, cart.IfVersion(0), cart.Clear())
		var wins atomic.Int64
		together(10, func(int) {
			if _, err := s.Update(t.Context(), "ada", cart.Add("bun", 1), cart.IfVersion(version)); err == nil {
				wins.Add(1)
			}
		})
		assert.EqualValues(t, 1, wins.Load())
		s.holds("ada", "bun=2")
	})
}

func TestAnyBytesSurvive(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		var every []byte
		for b := range 256 {
			every = append(every, byte(b))
		}
		names := []string{string(every), "a", "A", "a b", "a+b", "a%20b", "a:", ":a", "{a}", "}{", "*", "-", "=", "|", "\n", "%1"}
		var ops []cart.Op
		for _, name := range names {
			ops = append(ops, cart.Add(name, 1).WithVariant(name).WithAttributes(strings.Repeat(name, 4)))
			s.update(name, cart.Once(name), ops[len(ops)-1])
		}
		s.update("all", ops...)
		s.merge("all", names[0], cart.MergeMax)
		all := s.get(names[0]).Lines
		require.Len(t, all, len(names))
		for i, name := range names {
			assert.Equal(t, []string{name, name, strings.Repeat(name, 4)}, []string{all[i].SKU, all[i].Variant, all[i].Attributes})
			if i > 0 {
				s.holds(name, brief(all[i:i+1]))
			}
		}
	})
}

func TestTheLargestUpdateIsExact(t *testing.T) {
	each(t, cart.Config{MaxQuantity: 1e12, MaxLines: 1000}, func(t *testing.T, s *shop) {
		spread, piled := make([]cart.Op, 1000), make([]cart.Op, 1000)
		for i := range spread {
			spread[i], piled[i] = cart.Add(fmt.Sprint(i), 1e12-1), cart.Add("bun", 1e12-1)
		}
		s.refuses(cart.RefusalError{Reason: cart.ErrQuantityLimit, SKU: "bun", Requested: 1e15 - 1000, Limit: 1e12}, piled...)
		lines := s.update("ada", spread...).Lines
		require.Len(t, lines, 1000)
		s.update("ada", cart.RemoveBought(lines[:999]...))
		s.holds("ada", "999=999999999999")
	})
}
