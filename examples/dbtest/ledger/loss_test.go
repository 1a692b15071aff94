package ledger_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/sqldb"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

// A crowd keeps buying, and sends each order again until it is accepted.
type crowd struct {
	accepted atomic.Int64
	leaving  atomic.Bool
	gone     sync.WaitGroup
}

func (c *crowd) join(ctx context.Context, store *stock.Store, prefix string) {
	c.gone.Go(func() {
		for i := 0; !c.leaving.Load() && ctx.Err() == nil; i++ {
			for ctx.Err() == nil {
				if _, err := store.Deduct(ctx, cakes(fmt.Sprint(prefix, i), 1)); err == nil {
					c.accepted.Add(1)
					break
				}
				time.Sleep(poll)
			}
			time.Sleep(poll / 4)
		}
	})
}

func TestASaleGoesOnAfterALoss(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind       sqldb.Kind
		deployment redistest.Deployment
		fault      redistest.Fault
	}{
		{sqldb.PostgreSQL, redistest.InCluster, redistest.Flush},
		{sqldb.PostgreSQL, redistest.OneAddress, redistest.CutOffReplica},
		{sqldb.MySQL, redistest.OneAddress, redistest.EmptyRestart},
		{sqldb.SQLite, redistest.OneAddress, redistest.OldSnapshot},
	} {
		t.Run(fmt.Sprint(c.kind, " ", c.fault), func(t *testing.T) {
			t.Parallel()
			scene := redistest.StartScene(t, c.deployment, c.fault)
			s := newShopOn(t, dbtest.New(t, c.kind), scene.Server)
			var stalled atomic.Bool
			s.cfg.OnEvents = func(ctx context.Context, tx *sql.Tx, events []stock.Event) error {
				if stalled.Load() {
					return assert.AnError
				}
				return s.note(ctx, tx, events)
			}
			var buyers crowd
			var l *ledger.Ledger
			for i := range 2 {
				l = s.stock(s.openOn(scene.Client(t), s.database.Open(t)))
				buyers.join(t.Context(), l.Store(), fmt.Sprint(i, "-"))
			}
			sellMore := func() {
				target := buyers.accepted.Load() + 30
				s.await("more is sold", func() bool { return buyers.accepted.Load() >= target })
			}

			sellMore()
			scene.Mark(t)
			sellMore()
			stalled.Store(true) // the next orders are only in Redis and in their instances
			sellMore()
			scene.Strike(t)
			struck := time.Now()
			stalled.Store(false)
			sellMore()
			t.Logf("selling resumed after %v", time.Since(struck))
			buyers.leaving.Store(true)
			buyers.gone.Wait()

			s.expectSold(l, buyers.accepted.Load())
		})
	}
}

func TestTheBooksProveALossThatNoInstanceSaw(t *testing.T) {
	t.Parallel()
	for name, retention := range map[string]time.Duration{"by an event": time.Hour, "by a summary": brief} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scene := redistest.StartScene(t, redistest.OneAddress, redistest.OldSnapshot)
			s := newShopOn(t, dbtest.New(t, sqldb.SQLite), scene.Server)
			s.cfg.Stock.Retention = retention
			l := s.stock(s.open())
			scene.Mark(t)
			s.sell(l.Store(), "ann", 10)
			s.expectSold(l, 10)
			if retention == brief {
				s.awaitCompaction()
			}
			require.NoError(t, l.Close())
			scene.Strike(t)
			s.expectSold(s.stock(s.open()), 10)
		})
	}
}

const childVariable = "LEDGER_TEST_CHILD"

// exitCutShort is the exit code of a child that died where it was told to.
const exitCutShort = 42

// openAndDie is a child process. It calls Open, and exits when so many of a restore's
// writes have reached Redis.
func openAndDie(orders string) error {
	parts := strings.Split(orders, "\n")
	writes, _ := strconv.ParseInt(parts[0], 10, 64)
	pool, err := sql.Open(parts[1], parts[2])
	if err != nil {
		return err
	}
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: parts[3:]})
	if err != nil {
		return err
	}
	var done atomic.Int64
	client = redistest.Tap(client, func(_ context.Context, cmds [][]string, send func()) error {
		send()
		for _, cmd := range cmds {
			if strings.HasPrefix(cmd[0], "EVAL") && isRestoreWrite(cmd) && done.Add(1) == writes {
				os.Exit(exitCutShort)
			}
		}
		return nil
	})
	_, err = ledger.Open(context.Background(), client, pool, ledger.Config{Stock: stock.Config{Name: "shop"}})
	return err
}

// isRestoreWrite knows that script by its arguments, which name commands.
func isRestoreWrite(cmd []string) bool {
	return slices.Contains(cmd, "SET") || slices.Contains(cmd, "UNLINK")
}

func TestARestoreThatIsKilledIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	// It claims the shard, clears it, writes 600 orders in two parts, and opens it.
	const steps = 5
	var all sync.WaitGroup
	for step := 1; step <= steps; step++ {
		// These mostly wait, so they do not take one of the places for parallel tests each.
		all.Go(func() {
			t.Run(fmt.Sprint("after write ", step), func(t *testing.T) {
				d := dbtest.New(t, []sqldb.Kind{sqldb.PostgreSQL, sqldb.MySQL, sqldb.SQLite}[step%3])
				s := newShop(t, d)
				s.cfg.Stock.Shards = 1
				l := s.stock(s.open())
				s.sell(l.Store(), "ann", 600)
				s.expectSold(l, 600)
				require.NoError(t, l.Close())
				s.wipe()

				child := exec.CommandContext(t.Context(), os.Args[0])
				child.Env = append(os.Environ(), fmt.Sprintf("%s=%d\n%s\n%s\n%s", childVariable, step, d.Driver, d.DSN, s.redis.Addrs()[0]))
				output, _ := child.CombinedOutput()
				require.Equal(t, exitCutShort, child.ProcessState.ExitCode(), "%s", output)

				l = s.stock(s.open())
				s.sell(l.Store(), "ann", 601)
				s.expectSold(l, 601)
			})
		})
	}
	all.Wait()
}

func TestOpenRestoresBeforeCreate(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d dbtest.Database) {
		s := newShop(t, d)
		first := s.stock(s.open())
		s.sell(first.Store(), "ann", 20)
		require.NoError(t, first.Close()) // it books what is left
		s.wipe()

		second := s.stock(s.open())
		assert.EqualValues(t, 1, second.Stats().Restores)
		s.sell(second.Store(), "ann", 25)
		assert.EqualValues(t, 20, second.Store().Stats().Replayed)
		s.expectSold(second, 25)
	})
}
