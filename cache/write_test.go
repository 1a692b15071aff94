package cache_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
)

// pausedWrite starts a Write of row 1 that has committed, and waits at the gate.
func (f *fixture) pausedWrite(l *loader, value string) (*call[string], *gate) {
	f.Helper()
	g := newGate(f.T)
	c := begin(f, func(ctx context.Context) (string, error) {
		return value, l.Write(ctx, 1, func(context.Context) (string, error) {
			f.db.set(1, value)
			g.pass()
			return value, nil
		})
	})
	g.await()
	return c, g
}

func TestWriteSparesReadersTheLoad(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		write, commit := f.pausedWrite(a, "v2")
		here, there := f.get(a.Get, 1), f.get(b.Get, 1)
		f.awaitWaiter()
		time.Sleep(pastLease)
		commit.open()

		write.value()
		assert.Equal(f, "v2", here.value())
		assert.Equal(f, "v2", there.value())
		assert.Zero(f, f.db.loads(1))
	})
}

func TestFailedCommitInvalidates(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		f.expect(b.Get, 1, "v1")
		err := a.Write(f.Context(), 1, func(context.Context) (string, error) {
			f.db.set(1, "v2")
			return "never cached", errSource
		})
		assert.ErrorIs(f, err, errSource)
		assert.Empty(f, f.entry(1))
		f.awaitValue(b, 1, "v2")

		assert.PanicsWithValue(f, "boom", func() {
			_ = a.Write(f.Context(), 1, func(context.Context) (string, error) {
				f.db.set(1, "v3")
				panic("boom")
			})
		})
		assert.Empty(f, f.entry(1))
		f.expect(a.Get, 1, "v3")
		f.awaitValue(b, 1, "v3")
	})
}

func TestOverlappingWritesCacheNeither(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		// The Write that takes its lease first is the last to commit.
		err := a.Write(f.Context(), 1, func(ctx context.Context) (string, error) {
			require.NoError(f, b.Write(ctx, 1, f.commit("v2")))
			f.expect(b.Get, 1, "v2")
			return f.commit("v3")(ctx)
		})
		require.NoError(f, err)
		assert.Empty(f, f.entry(1))
		f.expect(a.Get, 1, "v3")
		f.awaitValue(b, 1, "v3")
	})
}

func TestInvalidateBeatsOlderWrite(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		write, commit := f.pausedWrite(a, "v2")
		f.change(f.instance(), "v3")
		commit.open()
		write.value()
		f.expect(a.Get, 1, "v3")
	})
}

func TestWriteStoresNothingUnderPendingClear(t *testing.T) {
	everywhere(t, func(f *fixture) {
		client, _ := f.refusing("clear ") // the announcement, which keeps a Clear pending
		a := f.instanceOn(client)
		require.ErrorIs(f, a.Clear(f.Context()), cache.ErrPending)
		require.NoError(f, a.Write(f.Context(), 1, f.commit("v2")))
		assert.Empty(f, f.entry(1))
		f.expect(a.Get, 1, "v2")
	})
}

func TestGetInsideCommitReadsSource(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance()
		f.expect(a.Get, 1, "v1")
		err := a.Write(f.Context(), 1, func(ctx context.Context) (string, error) {
			for _, want := range []string{"v2", "v3"} {
				f.db.set(1, want)
				got, err := a.Get(ctx, 1)
				assert.NoError(f, err)
				assert.Equal(f, want, got)
			}
			return f.commit("v4")(ctx)
		})
		require.NoError(f, err)
		f.expect(a.Get, 1, "v4")
		assert.Equal(f, 3, f.db.loads(1))
	})
}

func TestWriteWithoutRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked()
		b := f.instance()
		f.expect(b.Get, 1, "v1")
		link.Cut()

		commits := 0
		err := a.Write(f.Context(), 1, func(ctx context.Context) (string, error) {
			commits++
			f.expect(a.Get, 1, "v1") // another caller's copy must not answer the Get below
			f.db.set(1, "v2")
			return a.Get(ctx, 1)
		})
		assert.ErrorIs(f, err, cache.ErrPending)
		f.expect(a.Get, 1, "v2")
		assert.Zero(f, a.Stats().LocalHits)

		link.Restore()
		f.awaitValue(b, 1, "v2")
		assert.Equal(f, 1, commits)
	})
}

func TestErrPendingFromWriteMeansCommitted(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked()
		link.Cut()
		for _, cause := range []error{errSource, errors.Join(errSource, fmt.Errorf("another key: %w", cache.ErrPending))} {
			err := a.Write(f.Context(), 1, func(context.Context) (string, error) { return "", cause })
			assert.ErrorIs(f, err, errSource)
			assert.NotErrorIs(f, err, cache.ErrPending)
		}
		assert.EqualValues(f, 1, a.Stats().PendingInvalidations)
	})
}

func TestWriteTakesEffectAfterHangUp(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.instance(), f.instance()
		f.expect(b.Get, 1, "v1")
		write, commit := f.pausedWrite(a, "v2")
		write.cancel()
		commit.open()
		if err := write.failure(); err != nil {
			assert.ErrorIs(f, err, cache.ErrPending)
		}
		f.expect(a.Get, 1, "v2")
		f.awaitValue(b, 1, "v2")
	})
}
