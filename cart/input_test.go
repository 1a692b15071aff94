package cart_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// callAll returns the errors of every call about an owner, with Delete last.
func (s *shop) callAll(ctx context.Context, owner string) []error {
	return append(s.useAll(ctx, owner), s.Delete(ctx, owner))
}

func (s *shop) useAll(ctx context.Context, owner string) []error {
	_, get := s.Get(ctx, owner)
	_, update := s.Update(ctx, owner, cart.Add("bun", 1))
	_, from := s.Merge(ctx, owner, "other", cart.MergeAdd)
	_, into := s.Merge(ctx, "other", owner, cart.MergeAdd)
	return []error{get, update, from, into}
}

func assertInvalid(t *testing.T, err error, cause string) {
	t.Helper()
	assert.ErrorIs(t, err, cart.ErrInvalid, cause)
	assert.ErrorContains(t, err, cause)
}

func TestBadInputIsRefusedByName(t *testing.T) {
	each(t, cart.Config{}, func(t *testing.T, s *shop) {
		long := strings.Repeat("x", 257)
		for cause, ops := range map[string][]cart.Op{
			"SKU has 0 bytes":               {cart.Add("", 1)},
			"SKU has 257 bytes":             {cart.Select(long, true)},
			"variant has 257 bytes":         {cart.Remove("a").WithVariant(long)},
			"attributes have 1025 bytes":    {cart.Add("a", 1).WithAttributes(strings.Repeat("x", 1025))},
			"ID has 0 bytes":                {cart.Once("")},
			"ID has 257 bytes":              {cart.Once(long)},
			"9223372036854775807 overflows": {cart.Add("a", math.MaxInt64)},
			"9223372036854775808 overflows": {cart.Add("a", math.MinInt64)},
			"1000000000001 overflows":       {cart.SetQuantity("a", 1e12+1)},
			"-1 is negative":                {cart.SetQuantity("a", -1)},
			"1001 operations":               slices.Repeat([]cart.Op{cart.Clear()}, 1000),
			"zero value":                    {{}},
			"WithVariant":                   {cart.Clear().WithVariant("v")},
			"WithAttributes":                {cart.Select("a", true).WithAttributes("p")},
			"two different Once":            {cart.Once("a"), cart.Once("b")},
			"two different IfVersion":       {cart.IfVersion(0), cart.IfVersion(1)},
			"-1 is not positive":            {cart.RemoveBought(cart.Line{SKU: "a", Quantity: -1})},
			"10001 lines":                   {cart.RemoveBought(make([]cart.Line, 10_001)...)},
		} {
			_, err := s.Update(t.Context(), "ada", append([]cart.Op{cart.Add("bun", 1)}, ops...)...)
			assertInvalid(t, err, cause)
		}
		for owner, cause := range map[string]string{"": "has 0 bytes", long: "has 257 bytes"} {
			for _, err := range s.callAll(t.Context(), owner) {
				assertInvalid(t, err, cause)
			}
		}
		_, err := s.Merge(t.Context(), "ada", "ada", cart.MergeAdd)
		assertInvalid(t, err, "same owner")
		_, err = s.Merge(t.Context(), "", "ada", cart.MergeAdd)
		assertInvalid(t, err, "the guest has 0 bytes")
		_, err = s.Merge(t.Context(), "guest", "ada", "")
		assertInvalid(t, err, "mode")
		_, err = s.Check(t.Context())
		assertInvalid(t, err, "no Database")
		assert.Empty(t, s.keys())
	})
}

func TestABadConfigIsRefusedByName(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Mini).Client(t)
	for field, cfg := range map[string]cart.Config{
		"Name is required": {},
		"Name":             {Name: "a{b}"},
		"MaxQuantity":      {Name: "a", MaxQuantity: 1e12 + 1},
		"MaxLines":         {Name: "a", MaxLines: 10_001},
		"IdleTTL":          {Name: "a", IdleTTL: 60},
		"MaxAge":           {Name: "a", MaxAge: -time.Hour},
		"RedisTimeout":     {Name: "a", RedisTimeout: -1},
		"MinReplicas":      {Name: "a", MinReplicas: 101},
		"no Database":      {Name: "a", FlushEvery: time.Second},
		"FlushEvery":       {Name: "a", Database: newDatabase(), FlushEvery: -1},
		"DatabaseTimeout":  {Name: "a", Database: newDatabase(), DatabaseTimeout: -1},
	} {
		_, err := cart.New(client, cfg)
		assertInvalid(t, err, field)
	}
	_, err := cart.New(nil, cart.Config{Name: "a"})
	assertInvalid(t, err, "client")
}
