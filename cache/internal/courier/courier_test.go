package courier_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

type (
	config = cache.Config[string, int64]
	loader = cache.Loader[string, int64]
)

var quiet = slog.New(slog.DiscardHandler)

// shop has one row under every key.
type shop struct {
	*testing.T
	name string
	row  atomic.Int64
}

func newShop(t *testing.T) *shop { return &shop{T: t, name: redistest.Name(t)} }

func (s *shop) loader(client rueidis.Client, cfg config) *loader {
	cfg.Name, cfg.RedisTimeout, cfg.Logger = s.name, time.Minute, quiet
	cfg.Load = func(context.Context, string) (int64, error) { return s.row.Load(), nil }
	cfg.Tags = func(string, int64) []string { return []string{"tag"} }
	l, err := cache.New(client, cfg)
	require.NoError(s, err)
	s.Cleanup(func() { _ = l.Close() })
	return l
}

// filter returns an empty one that is able to say "absent".
func (s *shop) filter(client rueidis.Client) *bloom.Filter {
	f, err := bloom.New(client, bloom.Config{Name: s.name + "-filter", Capacity: 1000, RedisTimeout: time.Minute, Logger: quiet})
	require.NoError(s, err)
	s.Cleanup(func() { _ = f.Close() })
	require.NoError(s, f.Rebuild(s.Context(), func(func(string, error) bool) {}))
	s.await(f.Ready)
	return f
}

func (s *shop) courier(client rueidis.Client) *courier.Courier {
	owner := service.New()
	s.Cleanup(func() { _ = owner.Close(service.Shutdown{}) })
	return courier.New(owner, client, courier.Config{RedisTimeout: time.Minute, Logger: quiet})
}

func (s *shop) pack(refs ...cache.Ref) courier.Parcel {
	parcels, err := courier.Pack(refs)
	require.NoError(s, err)
	require.Len(s, parcels, 1)
	return parcels[0]
}

func (s *shop) get(l *loader, key string) int64 {
	value, err := l.Get(s.Context(), key)
	require.NoError(s, err)
	return value
}

func (s *shop) await(done func() bool) {
	s.Helper()
	require.Eventually(s, done, time.Minute, 2*time.Millisecond)
}

func TestGuestInvalidatesKeysTagsAndAll(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s, client := newShop(t), srv.Client(t)
		c := s.courier(client)
		const key = "{a%\x00\xff"
		for _, p := range []courier.Parcel{{Keys: []string{key, key}}, {Tags: []string{"tag"}}, {All: true}} {
			before := s.loader(client, config{})
			require.Equal(t, s.row.Load(), s.get(before, key))
			require.NoError(t, before.Close())
			s.row.Add(1)

			p.Cache = s.name
			require.NoError(t, c.Send(t.Context(), p))
			after := s.loader(client, config{})
			assert.Equal(t, s.row.Load(), s.get(after, key))
			require.NoError(t, after.Close())
		}
	})
}

func TestGuestReachesTheFilterThatARefNames(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		s, client := newShop(t), srv.Client(t)
		filter := s.filter(client)
		writer := s.loader(client, config{Filter: filter})
		p := s.pack(writer.Ref("new"))
		require.NoError(t, writer.Close())

		c := s.courier(srv.Client(t))
		require.NoError(t, c.Send(t.Context(), p))
		s.await(func() bool { return filter.MayContain(t.Context(), "new") })
		assert.False(t, filter.MayContain(t.Context(), "other"))

		require.NoError(t, c.Send(t.Context(), courier.Parcel{Address: p.Address, Unnamed: true}))
		s.await(func() bool { return filter.MayContain(t.Context(), "other") })
	})
}

func TestFilterInProcessMemoryNeedsItsLoader(t *testing.T) {
	s, client := newShop(t), redistest.Start(t, redistest.Single).Client(t)
	filter, c := s.filter(nil), s.courier(client)
	writer := s.loader(client, config{Filter: filter})
	p := s.pack(writer.Ref("new"))
	require.NoError(t, writer.Close())
	require.ErrorIs(t, c.Send(t.Context(), p), courier.ErrNoLoader)

	s.loader(client, config{Filter: filter})
	require.NoError(t, c.Send(t.Context(), p))
	assert.True(t, filter.MayContain(t.Context(), "new"))
}

func TestRegionsHearOfWhatAGuestSent(t *testing.T) {
	s := newShop(t)
	home, far := redistest.Start(t, redistest.Single).Client(t), redistest.Start(t, redistest.Single).Client(t)
	reader := s.loader(far, config{})
	require.Zero(t, s.get(reader, "a"))
	withRegions := config{Regions: []rueidis.Client{far}}
	writer := s.loader(home, withRegions)
	p := s.pack(writer.Ref("a"))
	require.NoError(t, writer.Close())

	s.row.Store(1)
	require.NoError(t, s.courier(home).Send(t.Context(), p))
	s.loader(home, withRegions)
	s.await(func() bool { return s.get(reader, "a") == 1 })
}

func TestSendReturnsOnlyOnceTheRegionsDebtIsNoted(t *testing.T) {
	s, srv := newShop(t), redistest.Start(t, redistest.Single)
	far, link := redistest.Start(t, redistest.Single).Link(t)
	var refuse atomic.Bool
	refuse.Store(true)
	home := redistest.Tap(srv.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		for _, words := range cmds {
			if refuse.Load() && len(words) > 3 && words[3] == "cache:"+s.name+":{cache:"+s.name+":}:debts" {
				return context.DeadlineExceeded
			}
		}
		send()
		return nil
	})
	link.Cut()
	defer link.Restore()
	p := s.pack(s.loader(home, config{Regions: []rueidis.Client{far}}).Ref("a"))
	c := s.courier(home)
	require.ErrorIs(t, c.Send(t.Context(), p), cache.ErrPending)
	refuse.Store(false)
	s.await(func() bool { return c.Send(t.Context(), p) == nil })
}

func TestLoaderOfThisProcessSendsOnce(t *testing.T) {
	s, client := newShop(t), redistest.Start(t, redistest.Single).Client(t)
	a, b := s.loader(client, config{InvalidateAgain: time.Hour}), s.loader(client, config{})
	c := s.courier(client)
	p := s.pack(b.Ref("a"), b.Ref("a"))
	require.NoError(t, c.Send(t.Context(), p))
	assert.EqualValues(t, 1, a.Stats().Invalidations+b.Stats().Invalidations)
	assert.Equal(t, time.Hour, c.Again(p.Address))
	assert.NoError(t, a.Close(), "it has no repeat of its own")
}
