package transfer

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

func idleSupplier() *Supplier {
	return &Supplier{finder: &shard.Finder{Service: &service.Service{Closing: context.Background()}}}
}

func TestFindingThatBeganBeforeARestockIsVoid(t *testing.T) {
	var known Shortages
	began, mark := time.Now(), known.restocks.Load()
	known.Restocked("tv")
	known.found("tv", 0, began, mark)
	_, stands := known.recent("tv", began)
	assert.False(t, stands)

	known.found("tv", 0, began, known.restocks.Load())
	_, stands = known.recent("tv", began)
	assert.True(t, stands)
	_, stands = known.recent("tv", began.Add(ShortageLasts))
	assert.False(t, stands, "it is too old for a later call")
}

func TestSoldOutLapsesWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := idleSupplier()
		s.Shortages.found("tv", 0, time.Now(), 0)
		require.True(t, s.SoldOut("tv"))
		time.Sleep(time.Second) // on the test's own clock
		assert.False(t, s.SoldOut("tv"))
	})
}

func BenchmarkSoldOut(b *testing.B) {
	s := idleSupplier()
	s.Shortages.found("tv", 0, time.Now().Add(time.Hour), 0) // so that it does not lapse
	b.ReportAllocs()
	for b.Loop() {
		s.SoldOut("tv")
	}
}
