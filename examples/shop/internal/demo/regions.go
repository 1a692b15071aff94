package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/shop/internal/report"
	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
	"github.com/shopcache/shopcache/internal/testkit/miniserver"
	"github.com/shopcache/shopcache/stock"
)

const (
	regionalSKU   = "stollen"
	regionalUnits = 100
	unitsPerVan   = 20
)

// regions are two stores, each on a Redis of its own. The first reaches the second over a link.
type regions struct {
	home, abroad *stock.Store
	overLink     *stock.Store // abroad, as seen from home
	link         *faultproxy.Proxy
	closers      []func()
}

// sellInTwoRegions gives a second region a quota, and cuts the link to it.
func sellInTwoRegions(ctx context.Context, _ *stage) (report.Section, error) {
	var r regions
	defer r.close()
	if err := r.open(ctx); err != nil {
		return report.Section{}, fmt.Errorf("open a second region: %w", err)
	}
	if err := r.sendVan(ctx, "first"); err != nil {
		return report.Section{}, err
	}

	r.link.Cut()
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	stopped := r.sendVan(brief, "second") != nil
	soldAtHome, soldAbroad := sellVanload(ctx, r.home), sellVanload(ctx, r.abroad)
	r.link.Restore()

	for range 2 {
		if err := r.resendVan(ctx, "second"); err != nil {
			return report.Section{}, err
		}
	}
	home, homeErr := r.home.Level(ctx, regionalSKU)
	abroad, abroadErr := r.abroad.Level(ctx, regionalSKU)
	units := home.Available + home.Sold + abroad.Available + abroad.Sold
	return report.Section{
		Title:   "Two regions, with the link between them cut",
		Columns: []string{"at home", "abroad"},
		Rows: []report.Row{
			{"sold while it was cut", report.Count(soldAtHome), report.Count(soldAbroad)},
			{"left in the end", report.Count(home.Available), report.Count(abroad.Available)},
		},
		Promises: []report.Promise{
			none("both regions go on selling", 2*unitsPerVan-soldAtHome-soldAbroad, "orders failed"),
			{
				Claim:    "a move that the cut stopped arrives once",
				Evidence: fmt.Sprintf("%d of %d units are there", units, regionalUnits),
				Kept:     stopped && units == regionalUnits && abroad.Available == unitsPerVan,
			},
		},
	}, errors.Join(homeErr, abroadErr)
}

func (r *regions) sendVan(ctx context.Context, id string) error {
	return r.home.Move(ctx, r.overLink, stock.Move{ID: id, SKU: regionalSKU, Units: unitsPerVan})
}

// resendVan repeats a move until the link carries it.
func (r *regions) resendVan(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		err := r.sendVan(ctx, id)
		if err == nil || sleep(ctx, 20*time.Millisecond) != nil {
			return err
		}
	}
}

func sellVanload(ctx context.Context, store *stock.Store) (sold int64) {
	for i := range unitsPerVan {
		order := stock.Order{ID: "1", Buyer: fmt.Sprint("buyer", i), Lines: []stock.Line{{SKU: regionalSKU, Units: 1}}}
		if _, err := store.Deduct(ctx, order); err == nil {
			sold++
		}
	}
	return sold
}

func (r *regions) open(ctx context.Context) (err error) {
	var addresses [2]string
	for i := range addresses {
		server, err := miniserver.Start()
		if err != nil {
			return err
		}
		addresses[i], r.closers = server.Addr(), append(r.closers, server.Close)
	}
	r.link, err = faultproxy.Start(addresses[1])
	if err != nil {
		return err
	}
	r.closers = append(r.closers, r.link.Close)

	var failed [3]error
	r.home, failed[0] = r.connect(addresses[0])
	r.abroad, failed[1] = r.connect(addresses[1])
	r.overLink, failed[2] = r.connect(r.link.Addr())
	if err := errors.Join(failed[:]...); err != nil {
		return err
	}
	return errors.Join(
		r.home.CreateAbsent(ctx, stock.Item{SKU: regionalSKU, Units: regionalUnits}),
		r.abroad.CreateAbsent(ctx, stock.Item{SKU: regionalSKU}))
}

// connect opens a store that does not log, since the outage is meant.
func (r *regions) connect(address string) (*stock.Store, error) {
	// miniredis passes for a Cluster, whose client would learn the way around the link.
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{address}, ForceSingleClient: true, DisableCache: true, AlwaysRESP2: true,
	})
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, client.Close)
	store, err := stock.New(client, stock.Config{Name: "region", Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		r.closers = append(r.closers, func() { _ = store.Close() }) // no call is running
	}
	return store, err
}

func (r *regions) close() {
	for i := len(r.closers) - 1; i >= 0; i-- {
		r.closers[i]()
	}
}
