package ledger

import (
	"context"
	"database/sql"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock"
)

// Config describes a Ledger. Only Stock.Name is required.
type Config struct {
	// Stock describes the Store. Journal is implied. Its Logger and MeterProvider serve
	// the Ledger too. Stores with different Names can share a database.
	Stock stock.Config
	// OnEvents runs in the transaction that books the events, so its writes happen once
	// for each event. Write only through tx, and leave the commit to the Ledger. Each call
	// has events of one shard, in order. Calls for different shards run concurrently.
	// Any instance may get any event, so give all the same OnEvents.
	//
	// If it fails or panics, the transaction is rolled back and the events come again.
	// Two errors make one event a dead letter instead: [stock.BadEvent], and the database's
	// refusal of a value or a constraint, returned as it is or wrapped with %w.
	OnEvents func(ctx context.Context, tx *sql.Tx, events []stock.Event) error
	// ReconcileEvery is how often one of the instances compares every SKU in Redis with
	// the books, and logs those that differ. The default is five minutes.
	ReconcileEvery time.Duration
}

// complete fills in the defaults. stock.New checks the rest.
func (c *Config) complete() error {
	c.Stock.Journal = true
	return errs.Wrap(stock.ErrInvalid, settings.Duration("ReconcileEvery", &c.ReconcileEvery, 5*time.Minute))
}
