// Package budget gives each caller one budget of calls across all instances.
//
// A call is charged twice: to the instance's own table, and then in Redis. The table
// refuses a caller who hammers, with no round trip. It is also all that is left when Redis
// does not answer or has forgotten, so no instance ever admits more than one budget.
package budget

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/maphash"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// partitions spreads the callers over a Cluster. Each one more makes the batches smaller.
	partitions = 8
	sweepEvery = 2 * time.Second
)

//go:embed take.lua
var source string

var script = command.NewScript(source)

// Rule is the size of a budget. Both spans are whole microseconds.
type Rule struct {
	Interval time.Duration // that one call costs
	Depth    time.Duration // that a caller may owe: the burst times Interval
}

// wait returns how long a caller with this debt cannot afford a call. It is not positive if it can.
func (r Rule) wait(debt time.Duration) time.Duration { return debt + r.Interval - r.Depth }

// Config describes the budgets. Every field is required.
type Config struct {
	Rule
	MaxCallers int // in Redis
	Prefix     string
	Timeout    time.Duration
	Logger     *slog.Logger
}

// Budgets is safe for concurrent use.
type Budgets struct {
	pipe       *pipeline.Pipeline
	table      table
	seed       maphash.Seed
	began      time.Time
	rule       []string // the script's first arguments
	partitions [partitions]partition
	trouble    service.Trouble
	crowded    service.Trouble

	alone, forgotten atomic.Int64
}

type partition struct {
	keys  []string
	queue *batch.Queue[string, verdict]
	used  atomic.Bool // it may hold callers
}

// verdict is Redis's answer to one call. The debt was counted at some time during the round trip.
type verdict struct {
	refused          bool
	debt, sent, took time.Duration
}

// New returns budgets that work until the owner stops. The pipeline must watch its pace.
func New(owner *service.Service, pipe *pipeline.Pipeline, cfg Config) *Budgets {
	b := &Budgets{
		pipe: pipe, seed: maphash.MakeSeed(), began: time.Now(),
		rule: []string{
			strconv.FormatInt(cfg.Interval.Microseconds(), 10), strconv.FormatInt(cfg.Depth.Microseconds(), 10),
			strconv.Itoa((cfg.MaxCallers + partitions - 1) / partitions),
		},
		trouble: service.Trouble{Logger: cfg.Logger, Begins: "Redis refuses the budgets, so this instance limits on its own", Ends: "Redis takes the budgets again"},
		crowded: service.Trouble{Logger: cfg.Logger, Begins: "Redis is forgetting budgets", Ends: "Redis holds all budgets again"},
	}
	b.table.Rule = cfg.Rule
	for i, tag := range topology.Spread(partitions) {
		p := &b.partitions[i]
		p.keys = []string{cfg.Prefix + "{" + tag + "}:v1:budgets"}
		p.queue = batch.New(batch.Config[string, verdict]{
			Send:    func(ctx context.Context, callers []string) ([]verdict, error) { return b.send(ctx, p, callers) },
			Timeout: cfg.Timeout, MaxWeight: 256, Eager: 1, MaxInFlight: 8, MaxWaiting: 64, Senders: owner,
		})
	}
	owner.Go(func() { b.sweep(owner.Stopping) })
	return b
}

// Take charges one call, or returns how long the caller must wait. With alone set, Redis
// is not asked. The only error is that of ctx, and the call may then have been charged.
func (b *Budgets) Take(ctx context.Context, caller string, alone bool) (wait time.Duration, err error) {
	hash := maphash.String(b.seed, caller)
	if wait := b.table.take(hash, time.Since(b.began)); wait > 0 {
		return wait, nil
	}
	p := &b.partitions[crc32.ChecksumIEEE([]byte(caller))%partitions]
	if alone || b.pipe.Slow(p.keys[0]) {
		b.alone.Add(1)
		return 0, nil
	}

	// A caller with a short deadline gets this instance's answer just before it.
	patient := ctx
	if _, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		patient, cancel = service.Sooner(ctx)
		defer cancel()
	}
	v, err := p.queue.Add(caller, 1).Wait(patient)
	switch {
	case err != nil && ctx.Err() != nil:
		return 0, ctx.Err()
	case err != nil:
		b.alone.Add(1)
		return 0, nil
	}
	b.table.learn(hash, v)
	if v.refused {
		return max(b.table.wait(v.debt), time.Microsecond), nil
	}
	return 0, nil
}

func (b *Budgets) send(ctx context.Context, p *partition, callers []string) ([]verdict, error) {
	args := append(append(make([]string, 0, len(b.rule)+len(callers)), b.rule...), callers...)
	sent := time.Since(b.began)
	reply, err := b.pipe.Do(ctx, script.Call(p.keys, args...)).AsIntSlice()
	took := time.Since(b.began) - sent
	if err == nil && len(reply) != 2+len(callers) {
		err = fmt.Errorf("%d numbers came back for %d calls", len(reply), len(callers))
	}
	if err != nil || len(callers) > 0 || reply[0] > 0 {
		p.used.Store(true)
	}
	if command.Replied(err) || err == nil && len(callers) > 0 { // the pipeline logs a Redis that does not answer
		b.trouble.Note(ctx, err)
	}
	if err != nil {
		return nil, err
	}
	b.forgotten.Add(reply[1])

	verdicts := make([]verdict, len(callers))
	for i, debt := range reply[2:] {
		verdicts[i] = verdict{refused: debt < 0, debt: time.Duration(max(debt, -debt)) * time.Microsecond, sent: sent, took: took}
	}
	return verdicts, nil
}

var errCrowded = errors.New("more callers have used a part of their budgets than MaxCallers")

// sweep gives Redis its memory back when the calls stop, and logs a lack of room.
func (b *Budgets) sweep(ctx context.Context) {
	var forgotten int64
	for service.Sleep(ctx, sweepEvery) {
		var crowded error
		if n := b.forgotten.Load(); n > forgotten {
			forgotten, crowded = n, errCrowded
		}
		b.crowded.Note(ctx, crowded)
		for i := range b.partitions {
			if p := &b.partitions[i]; p.used.Swap(false) {
				_, _ = b.send(ctx, p, nil) // a failure leaves it marked as used
			}
		}
	}
}

// Alone counts the calls that were admitted without Redis.
func (b *Budgets) Alone() int64 { return b.alone.Load() }

// Forgotten counts the budgets that Redis dropped to make room for this instance's callers.
func (b *Budgets) Forgotten() int64 { return b.forgotten.Load() }
