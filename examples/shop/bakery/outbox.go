package bakery

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
)

const outboxBatch = 500

// announce notes in the outbox that a change makes products' entries old. It takes
// the change's own transaction, so both are committed or neither.
func announce(ctx context.Context, tx session, ids []int64, descriptionsToo bool) error {
	var rows [][]any
	for _, id := range ids {
		rows = append(rows, []any{rand.Text(), id, descriptionsToo})
	}
	return tx.insert(ctx, "shopcache_demo_outbox (id, product, description_too)", rows, "")
}

// outbox repeats every writer's invalidation, in case the writer died before it
// got there. It needs no Loader, so it could as well be a process of its own.
type outbox struct {
	db                   session
	prices, descriptions *cache.Invalidator
	every                time.Duration
}

// start takes the Loaders' filter, without which an inserted row would stay hidden.
func (o *outbox) start(client rueidis.Client, cfg Config, filter cache.Filter) error {
	o.db, o.every = cfg.Database.pool(), cmp.Or(cfg.OutboxEvery, time.Second)
	for name, field := range map[string]**cache.Invalidator{pricesName: &o.prices, descriptionsName: &o.descriptions} {
		invalidator, err := cache.NewInvalidator(client, cache.InvalidatorConfig{
			Name:          cfg.Name + name,
			Filter:        filter,
			RedisTimeout:  cfg.Sale.RedisTimeout,
			Logger:        cfg.Logger,
			MeterProvider: cfg.MeterProvider,
		})
		if err != nil {
			return err
		}
		*field = invalidator
	}
	return nil
}

// drain empties the outbox. It needs no lock: two workers, or a crash at any
// point, only repeat an invalidation.
func (o *outbox) drain(ctx context.Context) error {
	for {
		if sent, err := o.sendBatch(ctx); err != nil || sent < outboxBatch {
			return err
		}
	}
}

func (o *outbox) sendBatch(ctx context.Context) (sent int, err error) {
	var rows []any
	var prices, descriptions []string
	const query = `SELECT id, product, description_too FROM shopcache_demo_outbox LIMIT ?`
	err = o.db.eachRow(ctx, query, []any{outboxBatch}, func(row *sql.Rows) error {
		var id, product string
		var descriptionToo bool
		err := row.Scan(&id, &product, &descriptionToo)
		rows, prices = append(rows, id), append(prices, product)
		if descriptionToo {
			descriptions = append(descriptions, product)
		}
		return err
	})
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	// Any error keeps the rows, ErrPending too: its retries would die with this process.
	if err := errors.Join(o.prices.Invalidate(ctx, prices...), o.descriptions.Invalidate(ctx, descriptions...)); err != nil {
		return 0, err
	}
	// By row and not by product, which may have changed again since the query.
	if _, err := o.db.exec(ctx, `DELETE FROM shopcache_demo_outbox WHERE id IN `+placeholders(len(rows)), rows...); err != nil {
		return 0, fmt.Errorf("delete from the outbox: %w", err)
	}
	return len(rows), nil
}
