package stock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestAHandlerThatHangsLosesItsLease(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1, Journal: true, RelayTimeout: 100 * time.Millisecond}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		stuck, log := s.logged(s.client)
		hang := newGate(t)
		go func() {
			_ = stuck.Relay(s.ctx, "db", func(context.Context, []stock.Event) error { hang.pass(); return nil })
		}()
		hang.await()

		var db ledgerDB
		go func() { _ = s.Relay(s.ctx, "db", db.record) }()
		waitUntil(t, "another instance has delivered", func() bool { return s.Stats().Relayed == 1 })
		log.await("loses its lease", "consumer=db")
	})
}

func TestAHandlerThatIsOnlySlowGetsThrough(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1, Journal: true, RelayTimeout: 20 * time.Millisecond}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		store, _ := s.logged(s.client)
		go func() {
			_ = store.Relay(s.ctx, "db", func(context.Context, []stock.Event) error { time.Sleep(50 * time.Millisecond); return nil })
		}()
		waitUntil(t, "it has delivered", func() bool { return store.Stats().Relayed == 1 })
	})
}

func TestSettleReportsTheDeadLettersOfItsSKU(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 9)
		s.create("tea", 9)
		s.sellCakes(1)
		s.relay(s.Store, "db", func(_ context.Context, events []stock.Event) error {
			for _, e := range events {
				if e.Kind == stock.KindSold {
					return stock.BadEvent(e, errors.New("no such customer"))
				}
			}
			return nil
		})
		level, err := s.Settle(s.ctx, "cake", time.Millisecond)
		require.ErrorIs(t, err, stock.ErrDeadLetters)
		assert.Equal(t, stock.Level{Available: 8, Sold: 1}, level)
		require.NoError(t, errOf(s.Settle(s.ctx, "tea", 0)))

		require.NoError(t, errOf(s.ReplayDeadLetters(s.ctx, "db", s.db.record)))
		require.NoError(t, errOf(s.Settle(s.ctx, "cake", 0)))
	})
}

// The running relay registers the late consumer, since the call that would is refused.
func TestALateConsumerIsLoggedWhoeverRegistersIt(t *testing.T) {
	eachShop(t, stock.Config{Shards: 1, Journal: true}, func(t *testing.T, s *shop) {
		s.create(stock.Item{SKU: "tv", Units: 9})
		store, log := s.logged(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
			for _, cmd := range cmds {
				if strings.HasSuffix(strings.Join(cmd, " "), " mail add") {
					return errNeverLeft
				}
			}
			send()
			return nil
		}))
		var db, mail ledgerDB
		go func() { _ = store.Relay(s.ctx, "db", db.record) }()
		waitUntil(t, "the journal is trimmed", func() bool { return store.Stats().Relayed == 1 })
		go func() { _ = store.Relay(s.ctx, "mail", mail.record) }()
		log.await("will not get the events", "consumer=mail", "events=1")
	})
}
