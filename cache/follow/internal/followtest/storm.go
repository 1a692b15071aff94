package followtest

import (
	"database/sql"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// Each writer has a block of keys to itself, so that after its death no write hides one that was lost.
// All of them also write the first block.
const blockKeys, stormKeys = 30, 30 * 24

// numbers selects n from 0 to 10^digits - 1, on any database.
func numbers(digits int) string {
	const digit = "(SELECT 0 AS n UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL " +
		"SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	sum, from := "0", make([]string, digits)
	for i := range from {
		sum, from[i] = fmt.Sprintf("(%s) * 10 + d%d.n", sum, i), fmt.Sprint(digit, " d", i)
	}
	return fmt.Sprintf("(SELECT %s AS n FROM %s) numbers", sum, strings.Join(from, ", "))
}

// process runs the test binary in a role.
func (r *Rig) process(as string, args ...string) (*proctest.Process, *exec.Cmd) {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), role+"="+as), &r.Logged, &r.Logged
	return proctest.Start(r, cmd), cmd
}

// command runs the real command on the Rig's table.
func (r *Rig) command(more ...string) (*proctest.Process, *exec.Cmd) {
	return r.process("follower", append([]string{
		"-" + r.Flag, r.Address, "-redis", r.Redis.Addrs()[0], "-name", r.Table, "-table", r.Table, "-key", "id", "-cache", r.Table,
	}, more...)...)
}

// write changes random rows by plain SQL until it is killed. Its transactions overlap those of other writers.
func write(driver, address, table, block string) {
	db, err := sql.Open(driver, address)
	if err != nil {
		log.Fatal(err)
	}
	own, _ := strconv.Atoi(block)
	random := rand.New(rand.NewPCG(uint64(own), 0))
	key := func() int { return own*blockKeys*min(random.IntN(4), 1) + random.IntN(blockKeys) }
	for {
		tx, err := db.Begin()
		if err != nil {
			log.Fatal(err)
		}
		for range 1 + random.IntN(3) {
			statement := []string{
				"UPDATE %[1]s SET v = '%[3]d' WHERE id = %[2]d", "UPDATE %[1]s SET v = '%[3]d' WHERE id = %[2]d",
				"INSERT INTO %[1]s (id, v) VALUES (%[2]d, '%[3]d')", "DELETE FROM %[1]s WHERE id = %[2]d AND 0 <= %[3]d",
				"UPDATE %[1]s SET id = %[3]d WHERE id = %[2]d",
			}[random.IntN(5)]
			if _, err = tx.Exec(fmt.Sprintf(statement, table, key(), key())); err != nil {
				break // a duplicate key or a deadlock
			}
			time.Sleep(time.Duration(random.IntN(8)) * time.Millisecond)
		}
		if err != nil || random.IntN(10) == 0 {
			_ = tx.Rollback()
		} else {
			_ = tx.Commit()
		}
	}
}

// TestStorm kills writers and followers at random, while two instances keep all rows cached.
func (s *Subject) TestStorm(t *testing.T) {
	r := s.Rig(t, "CREATE TABLE $t (id INT PRIMARY KEY, v VARCHAR(20))",
		fmt.Sprintf("INSERT INTO $t SELECT 2 * n, 'first' FROM %s WHERE 2 * n < %d", numbers(4), stormKeys))
	r.DB.SetMaxIdleConns(8)
	loaders := []*cache.Loader[string, string]{r.Loader, r.filteredLoader()}
	stopReading := r.keepReading(loaders)

	var started int
	start := func(place int) (p *proctest.Process) {
		if place < 2 {
			p, _ = r.command("-filter", r.Table, "-capacity", "10000")
		} else {
			started++
			p, _ = r.process("writer", s.Driver, s.Address, r.Table, strconv.Itoa(started))
		}
		return p
	}
	processes := []*proctest.Process{start(0), start(1), start(2), start(3), start(4)}
	r.AwaitPosition()
	random := rand.New(rand.NewPCG(20, 0))
	for step := range 20 {
		if step == 3 { // early, since its clear would hide what was lost before
			r.Logged.Reset()
			r.Exec("ALTER TABLE $t ADD extra INT DEFAULT 5")
			r.AwaitLog("cleared the caches")
			r.differences(loaders, nil) // which caches all keys again
		}
		if _, position := r.Position(); step%2 == 0 {
			r.Await("the followers get on", func() bool {
				_, now := r.Position()
				return now != position
			})
		}
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		// The writer goes on for a moment, so that its last commits find no follower, or a new one.
		follower, writer := random.IntN(2), 2+random.IntN(3)
		processes[follower].Kill()
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		processes[writer].Kill()
		processes[follower], processes[writer] = start(follower), start(writer)
		r.endTurns()
	}
	// At the end both followers die with work in hand, and the next must wait for the lease.
	for _, p := range processes {
		p.Kill()
		time.Sleep(100 * time.Millisecond)
	}
	start(0)

	stopReading()
	var (
		rows  map[string]string
		wrong []string
	)
	defer func() { assert.Empty(t, wrong) }()
	r.Await("every cached value equals its row", func() bool {
		rows = r.rows()
		wrong = r.differences(loaders, rows)
		return wrong == nil
	})
	changed := 0
	for _, v := range rows {
		if v != "first" {
			changed++
		}
	}
	assert.Greater(t, changed, 20, "the writers wrote")
	t.Logf("%d rows changed, %d loads, %d clears, %d starts of the stream", changed, r.Loads.Load(),
		strings.Count(r.Logged.String(), "cleared the caches"), strings.Count(r.Logged.String(), "msg=following"))
}

// endTurns stands in for the seconds in which a dead follower's lease runs out.
func (r *Rig) endTurns() {
	for _, key := range r.Redis.Keys(r, "follow:"+r.Table+":") {
		if strings.Contains(key, ":turn:") {
			r.Redis.OnEach(r, "DEL", key)
		}
	}
}

func (r *Rig) filteredLoader() *cache.Loader[string, string] {
	client := r.Redis.Client(r)
	filter, err := bloom.New(client, bloom.Config{Name: r.Table, Capacity: 10_000, RedisTimeout: Patience})
	require.NoError(r, err)
	r.Cleanup(func() { _ = filter.Close() })
	return r.NewLoader(client, cache.Config[string, string]{Filter: filter})
}

func (r *Rig) keepReading(loaders []*cache.Loader[string, string]) (stop func()) {
	var readers sync.WaitGroup
	done := make(chan struct{})
	for _, loader := range loaders {
		readers.Go(func() {
			for {
				for key := range stormKeys {
					_, _ = loader.Get(r.Context(), strconv.Itoa(key))
				}
				select {
				case <-done:
					return
				case <-time.After(10 * time.Millisecond):
				}
			}
		})
	}
	stop = sync.OnceFunc(func() { close(done); readers.Wait() })
	r.Cleanup(stop)
	return stop
}

// rows waits for the transactions of killed writers, by locking all rows. On PostgreSQL that misses
// one which has only inserted, so a row can still appear afterwards.
func (r *Rig) rows() map[string]string {
	result, err := r.DB.Query("SELECT id, v FROM " + r.Table + " FOR UPDATE")
	require.NoError(r, err)
	defer result.Close()
	rows := map[string]string{}
	for result.Next() {
		var id, v string
		require.NoError(r, result.Scan(&id, &v))
		rows[id] = v
	}
	require.NoError(r, result.Err())
	return rows
}

func (r *Rig) differences(loaders []*cache.Loader[string, string], rows map[string]string) (wrong []string) {
	for _, loader := range loaders {
		for id := range stormKeys {
			key := strconv.Itoa(id)
			got, err := loader.Get(r.Context(), key)
			want, exists := rows[key]
			if exists && got != want || !exists && err == nil && got != Absent {
				wrong = append(wrong, fmt.Sprintf("%s is %q (%v), not %q", key, got, err, want))
			}
		}
	}
	return wrong
}
