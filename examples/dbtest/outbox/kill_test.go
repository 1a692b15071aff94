package outbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

const (
	childVariable = "OUTBOX_TEST_CHILD"
	// Writes are spread over so many prices that a later one seldom hides one that was lost.
	manyPrices = 3000
)

// orders tell a child process what to be.
type orders struct {
	Driver, DSN, Redis, Name string
	Writes                   bool // or else it is a worker, with no Loader
	Seed                     uint64
}

// runChild returns only with an error.
func runChild(text string) error {
	var told orders
	if err := json.Unmarshal([]byte(text), &told); err != nil {
		return err
	}
	client, err := shopcache.Connect(told.Redis)
	if err != nil {
		return err
	}
	db, err := sql.Open(told.Driver, told.DSN)
	if err != nil {
		return err
	}
	o, err := outbox.Open(context.Background(), client, db, outbox.Config{Logger: quiet})
	if err != nil {
		return err
	}
	if !told.Writes {
		select {}
	}
	filter, err := bloom.New(client, bloom.Config{Name: told.Name, Capacity: manyPrices, Logger: quiet})
	if err != nil {
		return err
	}
	prices, err := cache.New(client, pricesOf(db, told.Name, config{Filter: filter}))
	if err != nil {
		return err
	}
	for random := rand.New(rand.NewPCG(told.Seed, 0)); ; time.Sleep(5 * time.Millisecond) {
		_ = writeAtRandom(context.Background(), random, db, o, prices) // such as two inserts of one row
	}
}

func writeAtRandom(ctx context.Context, random *rand.Rand, db *sql.DB, o *outbox.Outbox, prices *loader) error {
	id := 1 + random.IntN(manyPrices)
	statement, ref := fmt.Sprint("UPDATE prices SET cents = cents + 1 WHERE id = ", id), prices.Ref(id)
	switch random.IntN(5) {
	case 0:
		statement = fmt.Sprintf("INSERT INTO prices VALUES (%d, 0)", id)
	case 1:
		statement = fmt.Sprint("DELETE FROM prices WHERE id = ", id)
	case 2:
		ref = prices.TagRef(tagOf(id))
	}
	work := func(tx *sql.Tx) error {
		err := o.Add(ctx, tx, ref)
		time.Sleep(time.Duration(random.IntN(5)) * time.Millisecond) // so that others commit first
		_, failure := tx.ExecContext(ctx, statement)
		return errors.Join(err, failure)
	}
	if random.IntN(2) == 0 {
		return o.Transact(ctx, work)
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil || random.IntN(10) == 0 {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (s *shop) spawn(writes bool, seed uint64) *proctest.Process {
	text, err := json.Marshal(orders{s.d.Driver, s.d.DSN, s.srv.URL(), s.name, writes, seed})
	require.NoError(s, err)
	child := exec.Command(os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childVariable+"="+string(text)), os.Stderr
	return proctest.Start(s, child)
}

// table returns every price.
func (s *shop) table(ctx context.Context) (map[int]int, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT id, cents FROM prices")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := map[int]int{}
	for rows.Next() {
		var id, cents int
		if err := rows.Scan(&id, &cents); err != nil {
			return nil, err
		}
		all[id] = cents
	}
	return all, rows.Err()
}

func TestCacheEqualsTheDatabaseAfterWritersAndWorkersAreKilled(t *testing.T) {
	t.Parallel()
	dbtest.On(t, dbtest.Servers, func(t *testing.T, d dbtest.Database) {
		s, random := newShop(t, d), rand.New(rand.NewPCG(20, 0))
		require.NoError(s, s.open().Close())
		filter := s.filter(s.client)
		ids, values := []int{1, 2}, "(3, 0)"
		for id := 3; id <= manyPrices; id++ {
			ids = append(ids, id)
			if id%3 != 0 { // the rest are left to inserts, which the filter must learn of
				values += fmt.Sprintf(", (%d, 0)", id)
			}
		}
		d.Exec(t, "INSERT INTO prices VALUES "+values)
		before, err := s.table(s.Context())
		require.NoError(s, err)
		for id := range before {
			require.NoError(s, filter.Add(s.Context(), fmt.Sprint(id)))
		}
		s.db.SetMaxOpenConns(8)
		s.db.SetMaxIdleConns(8)
		reader := s.loader(s.client, config{Filter: filter, LoadMany: func(ctx context.Context, _ []int) (map[int]int, error) { return s.table(ctx) }})
		readAll := func() map[int]int {
			got, err := reader.GetMany(s.Context(), ids)
			require.NoError(s, err)
			return got
		}
		require.Equal(s, before, readAll())

		// The first three write. On a slow machine, the kills go on until enough has been written.
		children := make([]*proctest.Process, 5)
		for i := range children {
			children[i] = s.spawn(i < 3, random.Uint64())
		}
		deadline, enough := time.Now().Add(2*patience), reader.Stats().Misses+300
		for kills := 0; kills < 30 || reader.Stats().Misses < enough; kills++ {
			require.True(s, time.Now().Before(deadline), "the writers get nowhere")
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			i := random.IntN(len(children))
			children[i].Kill()
			children[i] = s.spawn(i < 3, random.Uint64())
			readAll()
		}
		for _, child := range children {
			child.Kill()
		}
		s.spawn(false, 0)

		// A filter that was given up proves nothing, and stays so. One whose messages came late is soon back.
		s.await("every cached value to equal its row, behind a filter that is ready", func() bool {
			want, err := s.table(s.Context())
			return err == nil && s.rows() == 0 && maps.Equal(want, readAll()) && filter.Ready()
		})
	})
}
