package gate_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock/gate"
)

// unhurried bounds waits that only a broken Limiter uses up.
const unhurried = 30 * time.Second

// hourly gives each caller so many calls, of which none comes back during a test.
func hourly(t *testing.T, calls int) gate.LimiterConfig {
	return gate.LimiterConfig{Name: redistest.Name(t), Rate: calls, Per: time.Duration(calls) * time.Hour}
}

func openLimiter(t *testing.T, client rueidis.Client, cfg gate.LimiterConfig) *gate.Limiter {
	cfg.RedisTimeout, cfg.Logger = cmp.Or(cfg.RedisTimeout, unhurried), slog.New(slog.DiscardHandler)
	l, err := gate.NewLimiter(client, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}

// admitted makes calls, and counts those that pass.
func admitted(t *testing.T, l *gate.Limiter, caller string, calls int) (passed int) {
	t.Helper()
	for range calls {
		if err := l.Allow(t.Context(), caller); err == nil {
			passed++
		} else {
			require.ErrorIs(t, err, gate.ErrLimited)
		}
	}
	return passed
}

func retryAfter(t *testing.T, err, reason error) time.Duration {
	t.Helper()
	require.ErrorIs(t, err, reason)
	refusal, ok := errors.AsType[*gate.RefusalError](err)
	require.True(t, ok)
	return refusal.RetryAfter
}

// countCharges counts the calls that the client takes to the budgets in Redis.
func countCharges(client rueidis.Client) (rueidis.Client, *atomic.Int64) {
	charges := new(atomic.Int64)
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		for _, cmd := range cmds {
			if cmd[0] == "EVALSHA" && strings.HasSuffix(cmd[3], ":budgets") {
				charges.Add(int64(len(cmd) - 7))
			}
		}
		send()
		return nil
	}), charges
}

// awaitLease waits until the instance answers from its copy of the blocklist. It needs a client from countLookups.
func awaitLease(t *testing.T, l *gate.Limiter, lookups *atomic.Int64) {
	require.Eventually(t, func() bool {
		before := lookups.Load()
		_ = l.Allow(t.Context(), "anyone")
		return lookups.Load() == before
	}, unhurried, 10*time.Millisecond)
}

// countLookups counts the questions about one caller's block. While deaf is set, the instance cannot read the list's log.
func countLookups(client rueidis.Client, deaf *atomic.Bool) (rueidis.Client, *atomic.Int64) {
	lookups := new(atomic.Int64)
	return redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		for _, cmd := range cmds {
			if cmd[0] == "HGET" {
				lookups.Add(1)
			} else if deaf.Load() && len(cmd) > 3 && strings.HasSuffix(cmd[3], ":state") {
				return errors.New("lost on the way")
			}
		}
		send()
		return nil
	}), lookups
}

// budgetsIn counts the callers that Redis holds.
func budgetsIn(t *testing.T, srv *redistest.Server, client rueidis.Client, name string) (callers int64) {
	for _, key := range srv.Keys(t, "gate:"+name+":") {
		if strings.HasSuffix(key, ":budgets") {
			n, err := client.Do(t.Context(), client.B().Zcard().Key(key).Build()).AsInt64()
			require.NoError(t, err)
			callers += n
		}
	}
	return callers
}
