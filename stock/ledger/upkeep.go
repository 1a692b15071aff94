package ledger

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/journal"
	"github.com/shopcache/shopcache/stock/internal/restore"
	"github.com/shopcache/shopcache/stock/internal/verdict"
	"github.com/shopcache/shopcache/stock/ledger/internal/books"
)

const (
	// watchEvery is how often the Store's own figures are searched for signs of a loss.
	watchEvery = 100 * time.Millisecond
	// verifyEvery is how often Redis is asked too, for a loss that only another instance suspected.
	verifyEvery = 5 * time.Second
	// The pause between two compactions is a quarter of Retention, within these bounds.
	leastCompactPause, mostCompactPause = 100 * time.Millisecond, time.Minute
	// loggedDifferences bounds the lines that one reconciliation logs.
	loggedDifferences = 10
)

func (l *Ledger) trouble(work string) *service.Trouble {
	return service.TroubleWith(l.logger, work)
}

// keepWhole restores the store whenever a shard is lost, and after each failover or
// restart, when the books may be all that can prove a loss.
func (l *Ledger) keepWhole(ctx context.Context) {
	trouble := l.trouble("checking or restoring Redis")
	var alarms int64
	verified := time.Now()
	for failures := 0; service.Sleep(ctx, watchEvery); {
		stats := l.store.Stats()
		calm := failures == 0 && stats.LostShards == 0 && stats.RollCalls+stats.LostWrites == alarms
		if calm && time.Since(verified) < verifyEvery {
			continue
		}
		alarms, verified = stats.RollCalls+stats.LostWrites, time.Now()
		err := l.restore(ctx)
		trouble.Note(ctx, err)
		if err == nil {
			failures = 0
			continue
		}
		failures++
		service.Sleep(ctx, service.Backoff(failures)/2)
	}
}

// withSales is the books together with the verdicts that they have yet to get.
type withSales struct {
	*books.Books
	court *verdict.Court
}

// Read is part of restore.Books.
func (w withSales) Read(ctx context.Context, lost []int, now int64) (restore.Past, error) {
	id, _ := w.Identity(ctx)
	sales, err := w.court.Sales(ctx, id.ID)
	if err != nil {
		return restore.Past{}, books.Label(ctx, err)
	}
	past, err := w.Books.Read(ctx, lost, now)
	past.Sales = sales
	return past, err
}

func (l *Ledger) restore(ctx context.Context) error {
	restored, err := restore.Run(ctx, l.finder, withSales{l.books, l.court})
	if restored {
		l.counts.restores.Add(1)
	}
	return err
}

func (l *Ledger) keepCompact(ctx context.Context) {
	pause := min(max(l.finder.Config.Retention/4, leastCompactPause), mostCompactPause)
	l.trouble("compacting the ledger").Repeat(ctx, pause, l.compact)
}

// compact folds the events that are past Retention, and that no consumer lacks.
func (l *Ledger) compact(ctx context.Context) error {
	// A position is Redis's time in microseconds, or a little more.
	before := time.Now().Add(-l.finder.Config.Retention).UnixMicro()
	oldest, err := l.books.Oldest(ctx)
	if err != nil || oldest >= before {
		return err
	}
	aside, err := l.setAsidePositions(ctx)
	if err != nil {
		return err
	}

	// Redis is asked before each fold. That stops the folds when a shard is lost, which
	// would otherwise take events from under its restore.
	for {
		for _, sh := range l.finder.Found().All {
			lacked, err := journal.OldestLacked(ctx, sh, func(consumer string, position int64) bool {
				return consumer == Consumer && aside[place{sh.Index, position}]
			})
			if err != nil {
				return err
			}
			before = min(before, lacked)
		}
		folded, err := l.books.Fold(ctx, before)
		if folded == 0 {
			return err
		}
		l.counts.compacted.Add(int64(folded))
	}
}

// A place names an event within a store.
type place struct {
	shard    int
	position int64
}

// setAsidePositions returns the dead letters that the books have, which hold nothing up.
func (l *Ledger) setAsidePositions(ctx context.Context) (map[place]bool, error) {
	dead, err := l.books.DeadLetters(ctx)
	aside := map[place]bool{}
	for _, e := range dead {
		aside[place{e.Shard, e.Position}] = true
	}
	return aside, err
}

func (l *Ledger) keepReconciled(ctx context.Context) {
	l.trouble("reconciling").Repeat(ctx, l.cfg.ReconcileEvery/5, func(ctx context.Context) error {
		if err := l.reconcileIfDue(ctx); err != nil {
			return err
		}
		differences, err := l.books.Differences(ctx)
		if err == nil {
			l.counts.differences.Store(differences)
		}
		return err
	})
}

// reconcileIfDue repairs nothing. If the database is the side that is wrong, a repair
// would put sold units on sale again.
func (l *Ledger) reconcileIfDue(ctx context.Context) error {
	due, err := l.books.ClaimReconciliation(ctx, l.cfg.ReconcileEvery)
	if err != nil || !due {
		return err
	}
	differences, err := l.Reconcile(ctx)
	if err != nil {
		return err
	}
	for _, d := range differences[:min(len(differences), loggedDifferences)] {
		l.logger.ErrorContext(ctx, "Redis and the ledger differ", "sku", d.SKU, "redis", d.Redis, "database", d.Database,
			"dead_letters", len(d.DeadLetters), "skus_that_differ", len(differences))
	}
	return l.books.SetDifferences(ctx, len(differences))
}
