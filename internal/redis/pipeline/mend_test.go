package pipeline_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

var errBroken = errors.New("broken on purpose")

// aroundMend gives a test the say over when, and whether, a keeper mends.
func aroundMend(around func(loss roll.Loss, mend func() error) error) func(*pipeline.Config) {
	return func(cfg *pipeline.Config) {
		inner := cfg.Roll.Mend
		cfg.Roll.Mend = func(ctx context.Context, loss roll.Loss) error {
			return around(loss, func() error { return inner(ctx, loss) })
		}
	}
}

func TestAWipeRightAfterAMendIsMendedAgain(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	client := srv.Client(t)
	var wiped atomic.Bool
	k := newKeeper(t, srv.Client(t), aroundMend(func(_ roll.Loss, mend func() error) error {
		if err := mend(); err != nil || wiped.Swap(true) {
			return err
		}
		return client.Do(t.Context(), client.B().Flushall().Build()).Error()
	}))
	k.set(0, 3)
	srv.OnEach(t, "FLUSHALL")
	require.Eventually(t, wiped.Load, patience, glance)
	k.has(3)
}

// lossLines passes on the first lines of a log that tell of lost writes.
type lossLines chan string

func (l lossLines) Write(line []byte) (int, error) {
	if text := string(line); strings.Contains(text, "lost writes that") {
		select {
		case l <- text:
		default:
		}
	}
	return len(line), nil
}

func TestALossOnASingleServerNamesNoPrimary(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	lines := make(lossLines, 1)
	k := newKeeper(t, srv.Client(t), func(cfg *pipeline.Config) { cfg.Logger = slog.New(slog.NewTextHandler(lines, nil)) })
	k.set(0, 3)
	srv.OnEach(t, "FLUSHALL")
	require.Eventually(t, func() bool { return len(lines) > 0 }, patience, glance)
	assert.NotContains(t, <-lines, "primary=")
}

func TestAnInstanceThatCannotMendHoldsTheOthersUpOnlyOnce(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	var failures atomic.Int64
	var repaired atomic.Bool
	broken := newKeeper(t, srv.Client(t), aroundMend(func(_ roll.Loss, mend func() error) error {
		if repaired.Load() {
			return mend()
		}
		failures.Add(1)
		return errBroken
	}))
	broken.set(0, 1)
	srv.OnEach(t, "FLUSHALL")
	require.Eventually(t, func() bool { return failures.Load() > 0 }, patience, glance)

	other := newKeeper(t, srv.Client(t))
	other.set(1, 2)
	before := failures.Load()
	require.Eventually(t, func() bool { return failures.Load() > before+1 }, patience, glance)
	require.NoError(t, other.Verify(t.Context(), "keep:1"))
	assert.Equal(t, 1, other.saw(func(loss roll.Loss) bool { return loss.Doubt && loss.Missing == 1 }))

	err := broken.Do(t.Context(), plain("EXISTS", "keep:0")).Error()
	assert.ErrorIs(t, err, errBroken)
	assert.True(t, command.ChangedNothing(err))
	repaired.Store(true)
	broken.has(2)
}

func TestASlowPrimaryAtAClustersFirstStartIsNoSignOfAWipe(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Cluster)
	var held atomic.Bool
	goOn := make(chan struct{})
	k := newKeeper(t, srv.Client(t), func(cfg *pipeline.Config) {
		cfg.Timeout, cfg.Roll.Vouches = patience, true
		cfg.Roll.Mend = func(context.Context, roll.Loss) error {
			if !held.Swap(true) {
				<-goOn
			}
			return nil
		}
	})
	require.Eventually(t, func() bool { return k.Openings() == uint64(len(srv.Addrs())-1) }, patience, glance)
	time.Sleep(200 * time.Millisecond) // time for a subscription that must not come
	close(goOn)
	k.set(0, 20)
	assert.Zero(t, k.Safety())
}

func TestCloseEndsAWaitForTheRoll(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Single).Client(t)
	newKeeper(t, client) // it keeps the link open
	k := newKeeper(t, client)
	k.set(0, 1)
	k.close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	assert.ErrorIs(t, k.Verify(ctx, "keep:0"), context.Canceled)
}

// startHeldWrite starts a write, and returns once it stands just before or just after its trip to Redis.
func startHeldWrite(t *testing.T, srv *redistest.Server, afterTrip bool) (k *keeper, finish func() error) {
	reached, goOn := make(chan struct{}), make(chan struct{})
	var held atomic.Bool
	client := redistest.Tap(srv.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		if cmds[0][0] == "SET" && cmds[0][1] == "keep:held" && !held.Swap(true) {
			if afterTrip {
				send()
			}
			close(reached)
			<-goOn
		}
		send()
		return nil
	})
	k = newKeeper(t, client, func(cfg *pipeline.Config) { cfg.Timeout = patience })
	k.set(0, 1)
	call := k.Start(setting("keep:held"))
	<-reached
	return k, func() error {
		close(goOn)
		return call.Wait(t.Context()).Error()
	}
}

func TestAWriteThatRanOnAWipedServerIsNotConfirmed(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	_, finish := startHeldWrite(t, srv, false)
	srv.OnEach(t, "FLUSHALL")
	assert.ErrorIs(t, finish(), roll.ErrForgotten)
}

func TestAWriteWhoseReplyARollCallOvertookIsNotConfirmed(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	k, finish := startHeldWrite(t, srv, true)
	srv.OnEach(t, "FLUSHALL")
	require.NoError(t, k.Verify(t.Context(), "keep:held"))
	assert.ErrorIs(t, finish(), roll.ErrForgotten)
}
