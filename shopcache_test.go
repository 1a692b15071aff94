package shopcache_test

import (
	"context"
	"errors"
	"io"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/hotkey"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/stock"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func prices(t *testing.T, address string) *cache.Loader[int, int] {
	client, err := shopcache.Connect(address)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	loader, err := cache.New(client, cache.Config[int, int]{
		Name: redistest.Name(t), Load: func(context.Context, int) (int, error) { return 450, nil },
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, shopcache.Close(loader)) })
	return loader
}

func awaitCaching(t *testing.T, loader *cache.Loader[int, int]) {
	require.Eventually(t, func() bool {
		_, err := loader.Get(t.Context(), 7)
		return err == nil && loader.Stats().Subscribed && loader.Invalidate(t.Context(), 7) == nil
	}, 30*time.Second, 5*time.Millisecond)
}

func TestConnectReachesEveryKindOfServer(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		address := srv.URL()
		if srv.ClientOption().Password == "" {
			address = " " + srv.Addrs()[0] + " "
		}
		awaitCaching(t, prices(t, address))
	})
}

func TestConnectThroughSentinel(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartReplicated(t, redistest.Single).Sentinels[0].Addr()
	awaitCaching(t, prices(t, sentinel+"?master_set="+redistest.SentinelGroup))

	_, err := shopcache.Connect(sentinel)
	assert.ErrorIs(t, err, shopcache.ErrInvalid)
	assert.ErrorContains(t, err, "master_set")
}

func TestConnectStaysWithinTheLeastACL(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	srv.OnEach(t, "ACL", "SETUSER", "shop", "on", ">password", "~cache:*", "+@all")
	address, err := url.Parse(srv.URL())
	require.NoError(t, err)
	address.User = url.UserPassword("shop", "password")
	client, err := shopcache.Connect(address.String())
	require.NoError(t, err)
	client.Close()

	refusals, err := srv.OnEach(t, "ACL", "LOG")[0].ToArray()
	require.NoError(t, err)
	assert.Empty(t, refusals)
}

func TestAProcessStartsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	srv.Kill(0)
	loader := prices(t, srv.URL())
	cents, err := loader.Get(t.Context(), 7)
	require.NoError(t, err)
	assert.Equal(t, 450, cents)

	_, err = shopcache.Connect(srv.Addrs()[0] + "," + srv.Addrs()[0])
	assert.ErrorIs(t, err, shopcache.ErrUnavailable, "a Cluster must be up")

	srv.Restart(0)
	awaitCaching(t, loader)
}

func TestConnectNamesTheCauseAndNotThePassword(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	for address, cause := range map[string]string{
		"":                            "host:port",
		"http://:hunter2@db":          "host:port",
		"redis://u:hun/ter2@db":       "percent-encode",
		"user:hunter2":                "host:port",
		"u:hunter2@" + srv.Addrs()[0]: "WRONGPASS",
	} {
		if cause == "WRONGPASS" && srv.ClientOption().TLSConfig != nil {
			address = "rediss://" + address + "?skip_verify=true"
		}
		client, err := shopcache.Connect(address)
		assert.Nil(t, client)
		require.ErrorIs(t, err, shopcache.ErrInvalid, address)
		assert.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "ter2")
	}
}

type closer func() error

func (c closer) Close() error { return c() }

func TestCloseClosesAllAtOnceWithinFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		defer close(stuck)
		slow := closer(func() error { time.Sleep(4 * time.Second); return io.EOF })
		never := closer(func() error { <-stuck; return nil })

		began := time.Now()
		err := shopcache.Close(never, slow, nil, (*stock.Store)(nil), slow)
		assert.Less(t, time.Since(began), 5*time.Second)
		assert.ErrorIs(t, err, io.EOF)
		assert.EqualError(t, err, "shopcache: part 0 (shopcache_test.closer) is still closing after five seconds\nEOF\nEOF")
	})
}

func TestCloseLeavesAFilterOpenForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids, err := bloom.New(nil, bloom.Config{Capacity: 10})
		require.NoError(t, err)
		assert.NoError(t, shopcache.Close(ids, closer(func() error {
			time.Sleep(time.Second)
			return ids.Add(t.Context(), "new")
		})))
		assert.ErrorIs(t, ids.Add(t.Context(), "newer"), shopcache.ErrClosed)
	})
}

func TestEachPackagesErrorsMatchTheSharedOnes(t *testing.T) {
	classes := map[error][]error{
		shopcache.ErrInvalid: {cache.ErrInvalid, audit.ErrInvalid, bloom.ErrInvalid, lock.ErrInvalid, hotkey.ErrInvalid, stock.ErrInvalid, cart.ErrInvalid},
		shopcache.ErrUnavailable: {
			cache.ErrUnavailable, audit.ErrUnavailable, bloom.ErrUnavailable, lock.ErrUnavailable, hotkey.ErrUnavailable,
			stock.ErrUnavailable, cart.ErrUnavailable, cache.ErrOverloaded, lock.ErrQueueFull, stock.ErrLost,
		},
		shopcache.ErrOutcomeUnknown: {stock.ErrOutcomeUnknown, cart.ErrOutcomeUnknown},
		shopcache.ErrClosed:         {cache.ErrClosed, bloom.ErrClosed, lock.ErrClosed, hotkey.ErrClosed, stock.ErrClosed, cart.ErrClosed},
	}
	for class, members := range classes {
		for _, err := range members {
			for other := range classes {
				assert.Equal(t, errors.Is(class, other), errors.Is(err, other), "%v against %v", err, other)
			}
		}
	}
}
