package stock_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
)

// logbook collects what a Store logs at Info and above.
type logbook struct {
	t       *testing.T
	mu      sync.Mutex
	written []string
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.written = append(l.written, string(line))
	return len(line), nil
}

// lines returns those that have all the texts.
func (l *logbook) lines(texts ...string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.written), func(line string) bool { return !trip{{line}}.mentions(texts...) })
}

func (l *logbook) await(texts ...string) {
	l.t.Helper()
	waitUntil(l.t, "the log has "+strings.Join(texts, " and "), func() bool { return len(l.lines(texts...)) > 0 })
}

// logged starts another Store, with a log of its own.
func (s *shop) logged(client rueidis.Client) (*stock.Store, *logbook) {
	log, cfg := &logbook{t: s.t}, s.cfg
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	return s.open(client, cfg), log
}

func TestHealthyRunLogsNothing(t *testing.T) {
	eachRealShop(t, stock.Config{Journal: true}, func(t *testing.T, s *shop) {
		store, log := s.logged(s.client)
		var db ledgerDB
		for range 2 {
			go func() { _ = store.Relay(s.ctx, "db", db.record) }()
		}
		require.NoError(t, store.Create(s.ctx, stock.Item{SKU: "tv", Units: 1}))
		s.ok(store.Deduct(s.ctx, orderOf("ann", "tv", 1)))
		require.ErrorIs(t, errOf(store.Deduct(s.ctx, orderOf("bob", "tv", 1))), stock.ErrInsufficient)
		require.NoError(t, errOf(store.Reconcile(s.ctx, db.books())))
		require.NoError(t, errOf(store.Settle(s.ctx, "tv", 0)))
		require.NoError(t, store.Close())
		assert.Empty(t, log.lines())
	})
}

func TestRelayLogsAStoreFromALaterRelease(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1}, func(_ *testing.T, s *shop) {
		s.do("SET", s.prefix()+"meta", "v99 later")
		store, log := s.logged(s.client)
		go func() { _ = store.Relay(s.ctx, "db", new(ledgerDB).record) }()
		log.await("events cannot be delivered", stock.ErrUnreadable.Error())
	})
}

func panickingHandler(context.Context, []stock.Event) error { panic("by the test") }

// Another relay's turn must not pass for a recovery, or two failing instances would log for ever.
func TestPanicIsLoggedOnceWithItsStack(t *testing.T) {
	t.Parallel()
	s := newShop(t, redistest.Start(t, redistest.Single), stock.Config{Shards: 1, Journal: true})
	s.create(stock.Item{SKU: "tv"})
	var (
		reads atomic.Int64
		lease = s.key(0, "lease:db")
	)
	store, log := s.logged(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		if trip(cmds).mentions(lease) {
			reads.Add(1)
		}
		send()
		return nil
	}))
	go func() { _ = store.Relay(s.ctx, "db", panickingHandler) }()
	log.await("by the test", "panickingHandler")

	s.do("SET", lease, "another")
	before := reads.Load()
	waitUntil(t, "it has met the other relay", func() bool { return reads.Load() > before+3 })
	s.do("DEL", lease)
	failures := store.Stats().RelayErrors
	waitUntil(t, "it has failed again", func() bool { return store.Stats().RelayErrors > failures })
	require.NoError(t, store.Close())
	assert.Len(t, log.lines(), 1)
}

func TestLateConsumerIsToldWhatItMissed(t *testing.T) {
	eachRealShop(t, stock.Config{Shards: 1, Journal: true}, func(t *testing.T, s *shop) {
		store, log := s.logged(s.client)
		s.create(stock.Item{SKU: "tv"})
		// A relay on the same Store could register "mail" first, and log that after AddConsumer has returned.
		go func() { _ = s.Relay(s.ctx, "db", new(ledgerDB).record) }()
		waitUntil(t, "the event is relayed", func() bool { return s.Stats().Relayed == 1 })
		require.NoError(t, store.AddConsumer(s.ctx, "mail"))
		assert.Len(t, log.lines("consumer=mail", "events=1"), 1)
	})
}
