package stock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

func TestRelayDescribesEveryChange(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{Shards: 1}, func(t *testing.T, s *ledgerShop) {
		const sku, buyer = "a cake: {50%}\n", "zoë, \xff"
		var want []stock.Event
		expect := func(kind stock.Kind, id, request string, units int64, change stock.Level, expires time.Time) {
			e := stock.Event{Kind: kind, OrderID: id, RequestID: request, ExpiresAt: expires}
			if id != "" {
				e.Buyer = buyer
			}
			if id == "" || units != 0 {
				e.Lines = []stock.Line{{SKU: sku, Units: units}}
			}
			if change != (stock.Level{}) {
				e.Changes = []stock.Change{{SKU: sku, Level: change}}
			}
			want = append(want, e)
		}
		hold := func(id string, ttl time.Duration) time.Time {
			order := ledgerOrder(buyer, id, sku, 2)
			order.HoldTTL = ttl
			expires := s.ok(s.Reserve(s.ctx, order)).ExpiresAt
			expect(stock.KindHeld, id, "", 2, stock.Level{Available: -2, Held: 2}, expires)
			return expires
		}
		var never time.Time
		s.feed() // before the store exists
		s.create(sku, 20)
		expect(stock.KindCreated, "", "", 20, stock.Level{Available: 20}, never)
		s.ok(s.Deduct(s.ctx, ledgerOrder(buyer, "o 1", sku, 5)))
		s.ok(s.Deduct(s.ctx, ledgerOrder(buyer, "o 1", sku, 5)))
		expect(stock.KindSold, "o 1", "", 5, stock.Level{Available: -5, Sold: 5}, never)
		one := []stock.Line{{SKU: sku, Units: 1}}
		s.ok(s.Return(s.ctx, stock.Return{ID: "r 1", Buyer: buyer, OrderID: "o 1", Lines: one}))
		expect(stock.KindReturned, "o 1", "r 1", 1, stock.Level{}, never)
		s.ok(s.Return(s.ctx, stock.Return{ID: "-", Buyer: buyer, OrderID: "o 1", Lines: one, Restock: true}))
		expect(stock.KindReturned, "o 1", "-", 1, stock.Level{Available: 1, Sold: -1}, never)
		s.ok(s.Cancel(s.ctx, buyer, "o 1"))
		expect(stock.KindCancelled, "o 1", "", 3, stock.Level{Available: 3, Sold: -3}, never)
		hold("paid", 0)
		expect(stock.KindExtended, "paid", "", 0, stock.Level{}, s.ok(s.Extend(s.ctx, buyer, "paid", time.Hour)).ExpiresAt)
		s.ok(s.Confirm(s.ctx, buyer, "paid"))
		expect(stock.KindConfirmed, "paid", "", 2, stock.Level{Held: -2, Sold: 2}, never)
		hold("dropped", 0)
		s.ok(s.Cancel(s.ctx, buyer, "dropped"))
		expect(stock.KindCancelled, "dropped", "", 2, stock.Level{Available: 2, Held: -2}, never)
		require.ErrorIs(t, errOf(s.Cancel(s.ctx, buyer, "unseen")), stock.ErrUnknownOrder)
		expect(stock.KindBarred, "unseen", "", 0, stock.Level{}, never)
		expires := hold("late", time.Millisecond)
		expect(stock.KindExpired, "late", "", 2, stock.Level{Available: 2, Held: -2}, expires)
		s.await("the hold expires", func() bool { return len(s.db.all(stock.KindExpired)) > 0 })
		require.NoError(t, s.Adjust(s.ctx, stock.Adjustment{ID: "a 1", SKU: sku, Delta: -4}))
		expect(stock.KindAdjusted, "", "a 1", -4, stock.Level{Available: -4}, never)
		require.NoError(t, s.SetRules(s.ctx, sku, stock.Rules{PerBuyer: 1}))
		expect(stock.KindRules, "", "", 0, stock.Level{}, never)
		s.agree(sku, stock.Level{Available: 13, Sold: 3})
		require.NoError(t, s.Delete(s.ctx, sku))
		expect(stock.KindRules, "", "", 0, stock.Level{}, never)
		expect(stock.KindRules, "", "", 0, stock.Level{}, never)
		expect(stock.KindDeleted, "", "", 0, stock.Level{Available: -13, Sold: -3}, never)
		s.await("the deletion arrives", func() bool { return len(s.db.all(stock.KindDeleted)) > 0 })

		got := s.db.all()
		for i := range got {
			e := &got[i]
			assert.Regexp(t, `^[!-~]{1,64}$`, e.ID)
			assert.Regexp(t, `^[ -~]+$`, e.Record)
			assert.WithinDuration(t, time.Now(), e.At, time.Hour)
			e.ID, e.Record, e.At, e.Position = "", "", never, 0
		}
		assert.Equal(t, want, got)
	})
}

func TestRelaySharesShardsAmongInstancesInOrder(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 1000)
		var (
			busy  [3]atomic.Bool
			last  [3]atomic.Int64
			calls [2]atomic.Int64
		)
		for i, store := range []*stock.Store{s.Store, s.instance(s.client)} {
			s.relay(store, "db", func(ctx context.Context, events []stock.Event) error {
				shard := events[0].Shard
				assert.False(t, busy[shard].Swap(true), "two handlers have one shard")
				defer busy[shard].Store(false)
				for _, e := range events {
					assert.Equal(t, shard, e.Shard)
					assert.Less(t, last[shard].Swap(e.Position), e.Position)
				}
				calls[i].Add(1)
				time.Sleep(60 * time.Millisecond) // the other instance polls meanwhile
				return s.db.record(ctx, events)
			})
		}
		sold := int64(0)
		s.await("both instances have worked", func() bool {
			s.sellCakes(1)
			sold++
			return sold >= 20 && calls[0].Load() > 0 && calls[1].Load() > 0
		})
		s.agree("cake", stock.Level{Available: 1000 - sold, Sold: sold})
	})
}

func TestRelayRetriesAfterErrorsAndPanics(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{Shards: 1}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 9)
		s.sellCakes(2)
		var calls atomic.Int64
		stop := s.relay(s.Store, "db", func(ctx context.Context, events []stock.Event) error {
			switch calls.Add(1) {
			case 1:
				clear(events)
				return errLedgerDown
			case 2:
				panic("in the handler")
			case 3:
				return stock.BadEvent(stock.Event{ID: "of another batch"}, errLedgerDown)
			}
			return s.db.record(ctx, events)
		})
		s.agree("cake", stock.Level{Available: 7, Sold: 2})
		require.ErrorIs(t, stop(), context.Canceled)
		stats := s.Stats()
		assert.Equal(t, []int64{3, 3, 0}, []int64{stats.RelayErrors, stats.Relayed, stats.DeadLettered})
	})
}

func TestRelaySetsABadEventAsideUntilItIsReplayed(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 20)
		s.sellCakes(10)
		rejecting := func(buyers ...string) func(context.Context, []stock.Event) error {
			return func(ctx context.Context, events []stock.Event) error {
				if i := slices.IndexFunc(events, func(e stock.Event) bool { return slices.Contains(buyers, e.Buyer) }); i >= 0 {
					return fmt.Errorf("wrapped: %w", stock.BadEvent(events[i], errors.New("no such\nbuyer")))
				}
				return s.db.record(ctx, events)
			}
		}
		s.relay(s.Store, "db", rejecting("buyer3", "buyer7"))
		differences := s.reconcile()
		require.Len(t, differences, 1)
		assert.Equal(t, stock.Level{Available: 12, Sold: 8}, differences[0].Database)
		require.ErrorIs(t, s.Repair(s.ctx, differences[0]), stock.ErrDeadLetters)

		var ids []string
		for letter, err := range s.DeadLetters(s.ctx, "db") {
			require.NoError(t, err)
			assert.Equal(t, "no such\nbuyer", letter.Reason)
			ids = append(ids, letter.Event.ID)
		}
		require.Len(t, ids, 2)
		assert.ElementsMatch(t, ids, differences[0].DeadLetters)
		consumers, err := s.Consumers(s.ctx)
		require.NoError(t, err)
		assert.Equal(t, []stock.Consumer{{Name: "db", DeadLetters: 2}}, consumers)

		_, err = s.ReplayDeadLetters(s.ctx, "db", func(context.Context, []stock.Event) error { return errLedgerDown })
		require.ErrorIs(t, err, errLedgerDown)
		for _, handle := range []func(context.Context, []stock.Event) error{rejecting("buyer7"), s.db.record} {
			replayed, err := s.ReplayDeadLetters(s.ctx, "db", handle)
			require.NoError(t, err)
			assert.Equal(t, 1, replayed)
		}
		s.agree("cake", stock.Level{Available: 10, Sold: 10})
	})
}

func (s *ledgerShop) journalLength() (entries int64) {
	for _, key := range s.keys(":journal") {
		reply := s.do("XLEN", key)
		n, err := reply.AsInt64()
		require.NoError(s.t, err)
		entries += n
	}
	return entries
}

func TestJournalIsKeptForTheSlowestConsumer(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		require.NoError(t, s.AddConsumer(s.ctx, "mail"))
		s.create("cake", 20)
		s.sellCakes(5)
		s.feed()
		s.agree("cake", stock.Level{Available: 15, Sold: 5})
		consumers, err := s.Consumers(s.ctx)
		require.NoError(t, err)
		assert.Equal(t, []stock.Consumer{{Name: "db"}, {Name: "mail", Lag: 6}}, consumers)
		s.await("Stats has the lag", func() bool { return s.Stats().Backlog == 6 })

		var mail ledgerDB
		stop := s.relay(s.Store, "mail", mail.record)
		s.await("the journal is trimmed", func() bool { return s.journalLength() == 0 })
		assert.ElementsMatch(t, s.db.all(), mail.all())
		require.ErrorIs(t, stop(), context.Canceled)

		s.sellCakes(1)
		s.agree("cake", stock.Level{Available: 14, Sold: 6})
		assert.EqualValues(t, 1, s.journalLength())
		require.NoError(t, s.RemoveConsumer(s.ctx, "mail"))
		assert.Zero(t, s.journalLength())
	})
}

func TestRelayEndsWithItsConsumerOrItsStore(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 1)
		other, ended := s.instance(s.client), make(chan error, 2)
		for _, name := range []string{"db", "mail"} {
			go func() { ended <- other.Relay(s.ctx, name, s.db.record) }()
		}
		s.await("both have relayed", func() bool { return other.Stats().Relayed == 2 })
		require.NoError(t, s.RemoveConsumer(s.ctx, "mail"))
		require.ErrorIs(t, <-ended, stock.ErrUnknownConsumer)
		require.NoError(t, other.Close())
		require.ErrorIs(t, <-ended, stock.ErrClosed)

		require.ErrorIs(t, s.Relay(s.ctx, "no spaces", s.db.record), stock.ErrInvalid)
		require.ErrorIs(t, s.Relay(s.ctx, "db", nil), stock.ErrInvalid)
		s.cfg.Name, s.cfg.Journal = redistest.Name(t), false
		plain := s.instance(s.client)
		require.NoError(t, plain.Create(s.ctx, stock.Item{SKU: "cake"}))
		require.ErrorContains(t, plain.Relay(s.ctx, "db", s.db.record), "no journal")
	})
}

func TestMaxBacklogRefusesOnlyNewOrders(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{Shards: 1, MaxBacklog: 3}, func(t *testing.T, s *ledgerShop) {
		s.create("cake", 9)
		held := s.next("cake", 1)
		s.ok(s.Reserve(s.ctx, held))
		s.sellCakes(1)
		_, err := s.Deduct(s.ctx, s.next("cake", 1))
		require.ErrorIs(t, err, stock.ErrUnavailable)
		assert.True(t, s.ok(s.Reserve(s.ctx, held)).Replayed)
		s.ok(s.Confirm(s.ctx, held.Buyer, held.ID))

		s.feed()
		s.agree("cake", stock.Level{Available: 7, Sold: 2})
		s.sellCakes(1)
	})
}

// A restored shard is not trimmed at first. If it is full by then, no later event
// will come to set the trimming off.
func TestAFullJournalIsTrimmedOnceARestoreIsLongEnoughAgo(t *testing.T) {
	t.Parallel()
	ledgerEach(t, stock.Config{Shards: 1, MaxBacklog: 3}, func(t *testing.T, s *ledgerShop) {
		const epoch = 5
		s.create("cake", 9)
		state, restored := s.keys(":shard")[0], time.Now().Add(time.Hour).UnixMicro()
		s.edit(state, map[int]int64{epoch: restored})
		s.sellCakes(2)
		s.feed()
		s.agree("cake", stock.Level{Available: 7, Sold: 2})
		assert.EqualValues(t, 3, s.journalLength())

		s.edit(state, map[int]int64{epoch: -2 * time.Hour.Microseconds()})
		s.await("the journal is trimmed", func() bool { return s.journalLength() == 0 })
		s.sellCakes(1)
	})
}

func TestRelayTakesOverFromAnInstanceThatIsCutOff(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T){}
	for _, kind := range []redistest.Kind{redistest.Mini, redistest.Single} {
		tests[kind.String()] = func(t *testing.T) {
			s := ledgerOpen(t, redistest.Start(t, kind), stock.Config{Shards: 1})
			s.create("cake", 9)
			client, link := s.srv.Link(t)
			stuck, entered, wake := s.instance(client), make(chan context.Context, 1), make(chan struct{})
			release := sync.OnceFunc(func() { close(wake) })
			defer release()
			var calls atomic.Int64
			s.relay(stuck, "db", func(ctx context.Context, _ []stock.Event) error {
				if calls.Add(1) > 1 {
					return errLedgerDown
				}
				entered <- ctx
				<-wake
				return nil
			})
			turn := <-entered
			link.Cut()
			s.sellCakes(2)
			stop := s.relay(s.Store, "db", func(ctx context.Context, events []stock.Event) error {
				assert.Error(t, turn.Err(), "the first handler was not told to stop")
				return s.db.record(ctx, events)
			})
			s.agree("cake", stock.Level{Available: 7, Sold: 2})
			require.ErrorIs(t, stop(), context.Canceled)

			// Its late acknowledgement must not move the cursor back.
			link.Restore()
			s.await("the link is back", func() bool { _, err := stuck.Level(s.ctx, "cake"); return err == nil })
			release()
			s.await("it has acknowledged", func() bool { return stuck.Stats().RelayErrors+stuck.Stats().Relayed > 0 })
			consumers, err := s.Consumers(s.ctx)
			require.NoError(t, err)
			assert.Equal(t, []stock.Consumer{{Name: "db"}}, consumers)
		}
	}
	ledgerTogether(t, tests)
}

func TestRelayDrainsAFullRedis(t *testing.T) {
	t.Parallel()
	s := ledgerOpen(t, redistest.Start(t, redistest.Single), stock.Config{Shards: 1})
	s.create("cake", 100)
	s.sellCakes(30)
	s.srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
	_, err := s.Deduct(s.ctx, s.next("cake", 1))
	require.ErrorIs(t, err, stock.ErrUnavailable)
	require.Contains(t, strings.ToUpper(err.Error()), "OOM")

	s.feed()
	s.agree("cake", stock.Level{Available: 70, Sold: 30})
	assert.Zero(t, s.journalLength())
}
