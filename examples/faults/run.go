package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const (
	processes = 3
	// overtime is how long a run may go on for the sake of promises that it has not put to the test.
	overtime = 10 * time.Minute
)

// redisArgs keep a write on disk before its reply, and keep a busy machine from
// causing a failover. promote lifts that.
var redisArgs = []string{
	"--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync-delay", "0",
	"--cluster-node-timeout", never, "--cluster-replica-no-failover", "yes",
	"--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
}

// run is one deployment with its database and its application processes.
type run struct {
	*history
	name      string
	random    *rand.Rand
	redis     *redistest.Replicated
	sentinels []*redistest.Node // that are in use
	recovered instant           // when everything last worked

	fleet    sync.Mutex // guards the rest while faults overlap
	config   appConfig
	procs    []*process
	started  int
	cleanups []func()
}

func runOn(name string, p plan) *history {
	r := &run{history: &history{}, name: name, random: rand.New(rand.NewPCG(p.seed, xxhash.Sum64String(name)))}
	began := time.Now()
	r.err = r.play(p)
	r.took, r.ended = time.Since(began), now()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	if p.keep != "" {
		r.err = errors.Join(r.err, r.write(p.keep))
	}
	return r.history
}

func (r *run) play(p plan) error {
	if err := r.setUp(p.seed); err != nil {
		return err
	}
	if err := r.injectAll(p); err != nil {
		return errors.Join(err, r.stopAndAudit()) // what was answered until then is still checked
	}
	if err := r.finish(); err != nil {
		return err
	}
	return r.tell(orderClose)
}

// finish stops the work and audits it. On a slow machine, some promise may have had no
// case yet. The work then goes on, for longer each time, and is audited anew.
func (r *run) finish() error {
	for more, began := 4*calm, time.Now(); ; more *= 2 {
		if err := r.stopAndAudit(); err != nil {
			return err
		}
		unchecked := checkWorkloads(r.snapshot()).unchecked()
		if len(unchecked) == 0 || time.Since(began)+more > overtime {
			return nil
		}
		progress(r.name, "going on for %s, for the sake of %q", more, unchecked)
		r.drop(audited...)
		time.Sleep(saleEvery) // the audit has settled the present sale
		if err := r.tell(orderStart); err != nil {
			return err
		}
		time.Sleep(more)
	}
}

func (r *run) stopAndAudit() error {
	if err := r.tell(orderStop); err != nil {
		return err
	}
	if err := r.audit(); err != nil {
		r.drop(audited...) // half an audit would show violations that are none
		return fmt.Errorf("the audit: %w", err)
	}
	return nil
}

func (r *run) setUp(seed uint64) (err error) {
	if r.redis, err = redistest.LaunchReplicated(deployments[r.name], redisArgs...); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.redis.Close)
	database, err := serveDatabase(r.history)
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() { _ = database.Close() })

	r.config = appConfig{Seed: seed, Database: database.Addr().String()}
	if r.config.Books, err = r.startBooks(); err != nil {
		return err
	}
	if err := r.config.Books.createTables(); err != nil {
		return err
	}
	entries := r.redis.Nodes
	switch r.name {
	case onSentinel:
		entries, r.sentinels, r.config.Sentinel = r.redis.Sentinels, r.redis.Sentinels, true
	case onAddress:
		entries = entries[:1]
		for _, sentinel := range r.redis.Sentinels {
			sentinel.Kill() // the run promotes replicas itself
		}
	}
	for _, node := range entries {
		r.config.Entries = append(r.config.Entries, node.Addr())
	}
	for range processes {
		p, err := r.startProcess()
		if err != nil {
			return err
		}
		r.procs = append(r.procs, p)
	}
	return r.awaitRecovery()
}

// audited are the kinds of op that audit adds.
var audited = []string{stockFinal, stockLevel, stockLedger, stockBooked, stockPaid, cartFinal}

// audit adds the final state of every order and cart to the history.
func (r *run) audit() error {
	client, err := connect(r.config)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	return errors.Join(auditStock(ctx, r, client), auditCarts(ctx, r, client))
}

func (r *run) write(folder string) error {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(folder, r.name+".jsonl"))
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	lines := json.NewEncoder(buffer)
	for _, f := range r.faults {
		_ = lines.Encode(f) // Flush repeats a failure
	}
	for _, o := range r.of(slices.Collect(maps.Keys(r.ops))...) {
		_ = lines.Encode(o)
	}
	return errors.Join(buffer.Flush(), file.Close())
}
