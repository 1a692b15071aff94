package bakery_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

func onlyTheLatestRunWrites(t *testing.T, l bakery.Ledger) {
	locks, err := lock.New(redistest.Start(t, redistest.Mini).Client(t), lock.Config{Name: "jobs"})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, locks.Close()) })
	jobs := bakery.Jobs{Locks: locks, DB: l.DB, Dialect: l.Dialect, Shop: l.Sale}
	write := func(fence bakery.Fence) error { return fence.Write(t.Context(), func(*sql.Tx) error { return nil }) }
	run := func(name string) (kept bakery.Fence) {
		require.NoError(t, jobs.Run(t.Context(), name, func(_ context.Context, fence bakery.Fence) error {
			_, err := locks.TryAcquire(t.Context(), name)
			assert.ErrorIs(t, err, lock.ErrHeld)
			kept = fence
			return write(fence)
		}))
		return kept
	}

	first := run("report")
	run("import")
	require.NoError(t, write(first), "a run can write twice, whatever other jobs do")
	second := run("report")
	require.ErrorIs(t, write(first), bakery.ErrFenced)
	require.NoError(t, write(second))
}
