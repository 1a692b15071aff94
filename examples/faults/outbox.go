package main

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/outbox"
)

// The outbox workload caches the versions of rows in the books' database, and announces changes in no other way.
const (
	outboxOwn     = "outbox.own"     // N is the version read after a Transact that committed version M
	outboxDrained = "outbox.drained" // N is the version of a Strict read, M the row's when the outbox was drained before it

	outboxRows = 16
	// outboxLag is the age of the oldest row below which the outbox has recovered.
	outboxLag = 3 * time.Second
)

type outboxWorkload struct {
	*app
	box      *outbox.Outbox
	versions *cache.Loader[int, int64]
}

func openOutbox(a *app) (err error) {
	w := &outboxWorkload{app: a}
	w.versions, err = cache.New(a.client, cache.Config[int, int64]{
		Name: "versions", Load: w.load, Logger: a.logger,
		Tags: func(id int, _ int64) []string { return []string{strconv.Itoa(id)} },
	})
	if err != nil {
		return err
	}
	if w.box, err = w.open(); err != nil {
		return err
	}
	a.parts = append(a.parts, w.box, w.versions)
	a.work(1, 300*time.Millisecond, w.change)
	a.work(1, 200*time.Millisecond, w.readDrained)
	a.probes = append(a.probes, func(context.Context) error {
		if s := w.box.Stats(); s.Lag > outboxLag || !cacheIsWell(w.versions.Stats()) {
			return fmt.Errorf("the outbox or its cache is unwell: %+v, %+v", s, w.versions.Stats())
		}
		return nil
	})
	return nil
}

func (w *outboxWorkload) open() (*outbox.Outbox, error) {
	return outbox.Open(w.life, w.client, w.pool, outbox.Config{Logger: w.logger})
}

func (w *outboxWorkload) load(ctx context.Context, id int) (version int64, err error) {
	err = w.pool.QueryRowContext(ctx, "SELECT COALESCE(MAX(version), 0) FROM versions WHERE id = $1", id).Scan(&version)
	time.Sleep(rand.N(20 * time.Millisecond)) // in which an invalidation overtakes it
	return version, err
}

func (w *outboxWorkload) change(ctx context.Context, random *rand.Rand) {
	id, version := random.IntN(outboxRows), int64(0)
	ref := []cache.Ref{w.versions.Ref(id), w.versions.TagRef(strconv.Itoa(id))}[random.IntN(2)]
	raise := func(box *outbox.Outbox, tx *sql.Tx) error {
		const upsert = "INSERT INTO versions VALUES ($1, 1) ON CONFLICT (id) DO UPDATE SET version = versions.version + 1 RETURNING version"
		if err := tx.QueryRowContext(ctx, upsert, id).Scan(&version); err != nil {
			return err
		}
		return box.Add(ctx, tx, ref)
	}
	dice := random.IntN(30)
	if dice >= 15 {
		_ = w.commit(ctx, dice == 15, raise) // readDrained judges whatever became of it
		return
	}
	o := w.call(op{Kind: outboxOwn, Key: strconv.Itoa(id)})
	err := w.box.Transact(ctx, func(tx *sql.Tx) error { return raise(w.box, tx) })
	if o.Who = outcome(err, cacheResults); o.Who == ok || o.Who == pending {
		o.M = version
		o.N, err = w.versions.Get(ctx, id)
	}
	w.end(o, outcome(err, cacheResults))
}

// commit uses a transaction of its own. A kill seldom falls right behind a
// commit, so a writer that dies has an Outbox that is closed by then.
func (w *outboxWorkload) commit(ctx context.Context, dies bool, work func(*outbox.Outbox, *sql.Tx) error) (err error) {
	box := w.box
	if dies {
		if box, err = w.open(); err != nil {
			return err
		}
		defer box.Close()
	}
	tx, err := w.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(box, tx); err != nil {
		return err
	}
	if dies {
		_ = box.Close() // it has nothing to deliver yet
	}
	return tx.Commit()
}

func (w *outboxWorkload) readDrained(ctx context.Context, _ *rand.Rand) {
	due, err := w.drained(ctx)
	o := w.call(op{Kind: outboxDrained})
	if err != nil {
		w.end(o, outcome(err, nil))
		return
	}
	got, err := w.versions.Strict().GetMany(ctx, slices.Collect(maps.Keys(due)))
	for id, version := range due {
		o.Key, o.N, o.M = strconv.Itoa(id), got[id], version
		w.end(o, outcome(err, cacheResults))
	}
}

// drained returns the versions, or none unless the same snapshot has no undelivered row in the outbox.
func (w *outboxWorkload) drained(ctx context.Context) (map[int]int64, error) {
	rows, err := w.pool.QueryContext(ctx, "SELECT id, version FROM versions WHERE NOT EXISTS (SELECT 1 FROM shopcache_outbox WHERE sent = 0)")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	versions := map[int]int64{}
	for rows.Next() {
		var id int
		var version int64
		if err := rows.Scan(&id, &version); err != nil {
			return nil, err
		}
		versions[id] = version
	}
	return versions, rows.Err()
}

func checkOutbox(r *report) {
	judge := func(kind string, promise *tally) {
		for _, read := range r.of(kind) {
			promise.judge(read.Result == ok && read.N >= read.M, false, "version %d was due: %v", read.M, read)
		}
	}
	judge(outboxOwn, r.promise("outbox 1: Transact reads its own write", "reads"))
	judge(outboxDrained, r.promise("outbox 2: what has left the outbox is invalidated", "Strict reads"))
}
