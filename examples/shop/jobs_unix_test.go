//go:build unix

package main

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/lock"
	"github.com/shopcache/shopcache/lock/fence"
)

// These give the child process its servers.
const (
	holderRedis = "SHOP_TEST_HOLDER_REDIS"
	holderMySQL = "SHOP_TEST_HOLDER_MYSQL"
)

func openJobs(t *testing.T, addr, dsn string) bakery.Jobs {
	t.Helper()
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	locks, err := lock.New(client, lock.Config{Name: "jobs", TTL: 2 * time.Second})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, locks.Close()) })
	db, err := backend.OpenDatabase(t.Context(), backend.Address{MySQL: dsn})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	require.NoError(t, db.Seed(t.Context()))
	jobs, err := bakery.OpenJobs(t.Context(), locks, db.DB, "jobs")
	require.NoError(t, err)
	return jobs
}

func setPrice(ctx context.Context, run bakery.Fence, cents int) error {
	return run.Write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "UPDATE shopcache_demo_products SET price_cents = ? WHERE id = 1", cents)
		return err
	})
}

// holdUntilTold is the child's part. It writes once in time, and again when its input ends.
func holdUntilTold(t *testing.T, jobs bakery.Jobs) {
	err := jobs.Run(t.Context(), "reprice", lock.Daily(time.UTC), func(ctx context.Context, run bakery.Fence) error {
		// As in a process that is stopped just after it has looked at its context.
		unaware := context.WithoutCancel(ctx)
		require.NoError(t, setPrice(unaware, run, 1))
		fmt.Println("holding")
		bufio.NewScanner(os.Stdin).Scan()
		return setPrice(unaware, run, 3)
	})
	assert.ErrorIs(t, err, fence.ErrStale)
	assert.ErrorIs(t, err, lock.ErrNotHeld)
}

func TestAStoppedJobsLateWriteIsRefused(t *testing.T) {
	if addr := os.Getenv(holderRedis); addr != "" {
		holdUntilTold(t, openJobs(t, addr, os.Getenv(holderMySQL)))
		return
	}
	const price = "SELECT price_cents FROM shopcache_demo_products WHERE id = 1"
	d := deploy(t)
	addr, dsn := d.redis.Addrs()[0], d.mariadb.DSN()
	rival := openJobs(t, addr, dsn)

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), holderRedis+"="+addr, holderMySQL+"="+dsn)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	holder := startChild(t, cmd)
	holder.awaitLine(t, "holding")
	require.NoError(t, cmd.Process.Signal(syscall.SIGSTOP))
	require.Equal(t, 1, count(t, rival.DB, price))

	// The rival gets the lock only once the holder's lease has run out.
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, rival.Run(ctx, "reprice", lock.Daily(time.UTC), func(ctx context.Context, run bakery.Fence) error {
		return setPrice(ctx, run, 2)
	}))

	require.NoError(t, input.Close())
	assert.Equal(t, exitOK, holder.exitOn(t, syscall.SIGCONT), "the holder's own checks")
	assert.Equal(t, 2, count(t, rival.DB, price))
}
