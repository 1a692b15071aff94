package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/ledger"
)

const tartSKU, tartUnits = "tart", 10

// haveSecondThoughts lets a buyer change her hold, and bring a tart back once Redis has
// forgotten her order. It has a store of its own, whose Retention is a moment and not a day.
func haveSecondThoughts(ctx context.Context, _ *stage) (_ report.Section, err error) {
	server, err := miniserver.Start()
	if err != nil {
		return report.Section{}, err
	}
	defer server.Close()
	client, err := shopcache.Connect(server.Addr())
	if err != nil {
		return report.Section{}, err
	}
	defer client.Close()
	dir, err := os.MkdirTemp("", "shopcache-returns-")
	if err != nil {
		return report.Section{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(filepath.Join(dir, "books.db"))+"?_pragma=synchronous(OFF)")
	if err != nil {
		return report.Section{}, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	db.SetMaxOpenConns(1)

	cfg := stock.Config{Name: "returns", Retention: 50 * time.Millisecond, RedisTimeout: 20 * time.Second}
	books, err := ledger.Open(ctx, client, db, ledger.Config{Stock: cfg})
	if err != nil {
		return report.Section{}, fmt.Errorf("open a store for returns: %w", err)
	}
	defer func() { err = errors.Join(err, books.Close()) }()

	return changeAndReturn(ctx, books.Store(), func() error {
		for {
			keys, err := client.Do(ctx, client.B().Keys().Pattern("stock:*").Build()).AsStrSlice()
			if !slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, ":ada:") }) {
				return err
			}
			if err := sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	})
}

func changeAndReturn(ctx context.Context, store *stock.Store, untilForgotten func() error) (report.Section, error) {
	tarts := func(units int64) []stock.Line { return []stock.Line{{SKU: tartSKU, Units: units}} }
	failure := func(_ stock.Receipt, err error) error { return err }
	amend := func(id string, units int64) error {
		return failure(store.Amend(ctx, stock.Amendment{ID: id, Buyer: "ada", OrderID: "1", Lines: tarts(units)}))
	}
	refund := func(id string, units int64) error {
		return failure(store.Return(ctx, stock.Return{ID: id, Buyer: "ada", OrderID: "1", Lines: tarts(units), Restock: true}))
	}
	order := stock.Order{ID: "1", Buyer: "ada", Lines: tarts(1)}

	section := report.Section{Title: "A buyer changes her hold, and returns a tart long after", Columns: []string{"available", "held", "sold"}}
	var failures []error
	step := func(label string, errs ...error) stock.Level {
		level, err := store.Level(ctx, tartSKU)
		failures = append(append(failures, errs...), err)
		section.Rows = append(section.Rows, report.Row{label, report.Count(level.Available), report.Count(level.Held), report.Count(level.Sold)})
		return level
	}

	step("she holds one", store.Create(ctx, stock.Item{SKU: tartSKU, Units: tartUnits}), failure(store.Reserve(ctx, order)))
	tooMany := amend("greedy", tartUnits+1)
	amended := step("she makes it three, and both calls come again", amend("more", 3), amend("more", 3), failure(store.Reserve(ctx, order)))
	step("she pays, and Redis forgets the order", failure(store.Confirm(ctx, "ada", "1")), untilForgotten())
	overdone := refund("greedy", 50)
	returned := step("she returns one, and later that comes again", refund("stale", 1), untilForgotten(), refund("stale", 1))

	section.Promises = []report.Promise{{
		Claim:    "a hold changes once, and only as far as the stock allows",
		Evidence: fmt.Sprintf("%d held", amended.Held),
		Kept:     amended == stock.Level{Available: tartUnits - 3, Held: 3} && errors.Is(tooMany, stock.ErrInsufficient),
	}, {
		Claim:    "a late return counts once, and only for what was bought",
		Evidence: fmt.Sprintf("%d of 3 still sold", returned.Sold),
		Kept:     returned == stock.Level{Available: tartUnits - 2, Sold: 2} && errors.Is(overdone, stock.ErrReturnLimit),
	}}
	return section, errors.Join(failures...)
}
