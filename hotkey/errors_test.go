package hotkey

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestEndedContextAndCloseAreNoOutage(t *testing.T) {
	client := silentClient(t, time.Hour)
	synctest.Test(t, func(t *testing.T) {
		d := open(t, client, Config{Name: "n", Logger: slog.New(slog.DiscardHandler)})
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := d.Ranking(ctx, 1)
		assert.Equal(t, context.DeadlineExceeded, err)

		time.AfterFunc(time.Millisecond, func() { _ = d.Close() }) // the cleanup checks its result
		_, err = d.Ranking(t.Context(), 1)
		assert.Equal(t, ErrClosed, err)
		pass(time.Minute)
	})
}

func TestRedisTimeoutBoundsACall(t *testing.T) {
	client := silentClient(t, time.Hour)
	for set, want := range map[time.Duration]time.Duration{0: 2 * time.Second, time.Second: time.Second, 4 * time.Second: 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			d := open(t, client, Config{Name: "n", RedisTimeout: set, Logger: slog.New(slog.DiscardHandler)})
			began := time.Now()
			_, err := d.Ranking(t.Context(), 1)
			assert.ErrorIs(t, err, ErrUnavailable)
			assert.InEpsilon(t, want, time.Since(began), 0.2)
			assert.NoError(t, d.Close())
			pass(time.Minute)
		})
	}
}

func TestRefusedRankingNamesItsCause(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	srv.OnEach(t, "ACL", "SETUSER", "default", "-evalsha")
	_, err := open(t, srv.Client(t), Config{Name: "n", Logger: slog.New(slog.DiscardHandler)}).Ranking(t.Context(), 1)
	assert.ErrorIs(t, err, ErrRefused)
	assert.ErrorContains(t, err, "NOPERM")
}

func TestDatabasesKeepApart(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	option := srv.ClientOption()
	option.SelectDB = 1
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	cfg := Config{Name: "n", Threshold: 1}
	here, there, beside := open(t, srv.Client(t), cfg), open(t, client, cfg), open(t, client, cfg)
	eventually(t, "the hit is shared", func() bool {
		there.Record("cake")
		return beside.IsHot("cake")
	})
	ranking, err := here.Ranking(t.Context(), 1)
	require.NoError(t, err)
	assert.Empty(t, ranking)
	assert.False(t, here.IsHot("cake"))
}
