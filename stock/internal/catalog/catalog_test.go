package catalog

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

func TestRepeatedItemMustBeTheSame(t *testing.T) {
	tv, lamp := record.Item{SKU: "tv", Units: 2}, record.Item{SKU: "lamp"}
	items, err := distinct([]record.Item{tv, lamp, tv})
	require.NoError(t, err)
	assert.Equal(t, []record.Item{tv, lamp}, items)

	_, err = distinct([]record.Item{tv, {SKU: "tv", Units: 2, PerBuyer: 1}})
	assert.ErrorIs(t, err, fault.ErrConflict)
}

func TestClosingASaleOnlyShortensItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := time.Now()
		past, future := now.Add(-time.Hour), now.Add(time.Hour)
		for _, c := range []struct{ before, after record.Rules }{
			{record.Rules{PerBuyer: 2}, record.Rules{PerBuyer: 2, Closes: now}},
			{record.Rules{Closes: past}, record.Rules{Closes: past}},
			{record.Rules{Opens: future, Closes: future}, record.Rules{Opens: now, Closes: now}},
		} {
			d := record.Definition{Phase: record.PhaseOpen, Rules: c.before}
			closeSale(&d)
			assert.Equal(t, record.Definition{Phase: record.PhaseClosed, Rules: c.after}, d)
		}
	})
}
