package ledger_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
)

func TestOpenRestoresBeforeCreate(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		first := s.stock(s.open())
		s.sell(first.Store(), "ann", 20)
		require.NoError(t, first.Close()) // it books what is left
		s.wipe()

		second := s.stock(s.open())
		s.sell(second.Store(), "ann", 25)
		s.expectSold(second, 25)
	})
}
