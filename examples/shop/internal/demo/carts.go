package demo

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/shop/bakery"
	"github.com/shopcache/shopcache/examples/shop/internal/backend"
	"github.com/shopcache/shopcache/examples/shop/internal/report"
	"github.com/shopcache/shopcache/stock"
)

const (
	cartShoppers = 16
	loaf, cake   = backend.LoafProduct, backend.CakeProduct
)

// cartRun is one playing of the carts.
type cartRun struct {
	*stage
	loafCents, cakeCents int64

	resent, unitsPaid atomic.Int64
	// These count shoppers.
	misfilled, lost, unwarned, misbilled, wrongAfterwards atomic.Int64
}

// cartReply is any answer of the carts' routes.
type cartReply struct {
	bakery.Bill
	Code   string          `json:"code"`
	Prices map[int64]int64 `json:"prices"`
}

// fillCarts takes shoppers from a guest's cart to a paid order. On the way Redis
// loses their carts, a price changes, and every request arrives twice.
func fillCarts(ctx context.Context, s *stage) (report.Section, error) {
	r := &cartRun{stage: s}
	everyone := func(visit func(context.Context, string) error) func(context.Context) error {
		return func(ctx context.Context) error {
			// A few at a time, so that each pays within the short hold.
			group, ctx := errgroup.WithContext(ctx)
			group.SetLimit(2)
			for i := range cartShoppers {
				group.Go(func() error { return visit(ctx, fmt.Sprintf("shopper-%d", i)) })
			}
			return group.Wait()
		}
	}
	steps := []func(context.Context) error{r.readPrices, everyone(r.fill), r.wipe, everyone(r.lookAgain), r.changePrice, everyone(r.checkOut)}
	progress := report.StartProgress(s.Progress, "Carts", len(steps))
	defer progress.Finish()
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return report.Section{}, err
		}
		progress.Advance()
	}
	// Redis hears of a payment's commit a moment later.
	var sold int64
	err := poll(ctx, func() (bool, error) {
		levels, err := s.instances[0].Shop.Sale.Store().Levels(ctx, []string{bakery.SKU(loaf), bakery.SKU(cake)})
		loaves, cakes := levels[bakery.SKU(loaf)], levels[bakery.SKU(cake)]
		sold = loaves.Sold + cakes.Sold
		return loaves.Held+cakes.Held == 0, err
	})
	return r.section(sold), err
}

// twice sends a request to both instances at once, and returns the first one's answer.
func (r *cartRun) twice(ctx context.Context, method, path, body string) (cartReply, error) {
	r.resent.Add(1)
	var answers [instanceCount]cartReply
	var copies errgroup.Group
	for i := range answers {
		copies.Go(func() (err error) {
			answers[i], err = insist[cartReply](ctx, r.cached[i], method, path, body,
				http.StatusOK, http.StatusNotFound, http.StatusConflict, http.StatusGone, http.StatusTooManyRequests)
			return err
		})
	}
	err := copies.Wait()
	return answers[0], err
}

func (r *cartRun) change(ctx context.Context, owner, id, format string, args ...any) error {
	_, err := r.twice(ctx, http.MethodPut, "/carts/"+owner+"/changes/"+id, fmt.Sprintf(format, args...))
	return err
}

// expectCart counts a cart that does not hold exactly these lines.
func (r *cartRun) expectCart(ctx context.Context, wrong *atomic.Int64, owner string, want ...bakery.CartLine) error {
	got, _, err := call[bakery.Cart](ctx, r.cached[1], http.MethodGet, "/carts/"+owner, "", http.StatusOK)
	if !slices.Equal(got.Lines, want) {
		wrong.Add(1)
	}
	return err
}

func (r *cartRun) readPrices(ctx context.Context) error {
	products, err := r.products.Find(ctx, []int64{loaf, cake})
	r.loafCents, r.cakeCents = products[loaf].PriceCents, products[cake].PriceCents
	return err
}

// filled is a shopper's cart after the login. The last line is kept for another day.
func (r *cartRun) filled() []bakery.CartLine {
	return []bakery.CartLine{
		{Product: loaf, Quantity: 3, Selected: true, PriceCents: r.loafCents},
		{Product: cake, Variant: "Happy birthday", Quantity: 1, Selected: true, PriceCents: r.cakeCents},
		{Product: cake, Variant: "Get well", Quantity: 1, PriceCents: r.cakeCents},
	}
}

// fill leaves one loaf in the user's cart from an earlier visit, and has the guest add the rest.
func (r *cartRun) fill(ctx context.Context, user string) error {
	guest := "guest-of-" + user
	for i, line := range r.filled() {
		if line.Product == loaf {
			if err := r.change(ctx, user, "earlier", `{"product":%d,"add":1,"price_cents":%d}`, loaf, line.PriceCents); err != nil {
				return err
			}
			line.Quantity--
		}
		err := r.change(ctx, guest, fmt.Sprint(i), `{"product":%d,"variant":%q,"add":%d,"selected":%t,"price_cents":%d}`,
			line.Product, line.Variant, line.Quantity, line.Selected, line.PriceCents)
		if err != nil {
			return err
		}
	}
	if _, err := r.twice(ctx, http.MethodPost, "/carts/"+user+"/login", fmt.Sprintf(`{"guest":%q}`, guest)); err != nil {
		return err
	}
	return r.expectCart(ctx, &r.misfilled, user, r.filled()...)
}

// wipe happens while the shop is down. Running instances would hand the carts back
// from their memory, and the database would not be put to the test.
func (r *cartRun) wipe(ctx context.Context) error {
	if err := r.instances[0].Shop.Carts.Store().Flush(ctx); err != nil {
		return fmt.Errorf("save the carts: %w", err)
	}
	if err := r.close(); err != nil {
		return err
	}
	if err := r.Redis.RemoveCarts(ctx, r.saleName()); err != nil {
		return err
	}
	return r.start(ctx)
}

func (r *cartRun) lookAgain(ctx context.Context, user string) error {
	return r.expectCart(ctx, &r.lost, user, r.filled()...)
}

// changePrice does so on the instance whose answers the shoppers do not read.
func (r *cartRun) changePrice(ctx context.Context) error {
	r.loafCents = r.loafCents%1000 + 10 // another price, however many runs there are
	_, err := r.instances[1].Shop.Catalog.SetPrice(ctx, loaf, r.loafCents)
	return err
}

func (r *cartRun) checkOut(ctx context.Context, user string) error {
	warning, err := r.twice(ctx, http.MethodPut, "/carts/"+user+"/checkouts/0", "")
	if err != nil {
		return err
	}
	if warning.Code != "price_changed" || warning.Prices[loaf] != r.loafCents {
		r.unwarned.Add(1)
	}
	if err := r.change(ctx, user, "agree", `{"product":%d,"price_cents":%d}`, loaf, r.loafCents); err != nil {
		return err
	}
	path, err := r.pay(ctx, user)
	if err != nil {
		return err
	}
	// Late copies of both requests must neither buy this loaf nor take it out.
	if err := r.change(ctx, user, "later", `{"product":%d,"add":1,"price_cents":%d}`, loaf, r.loafCents); err != nil {
		return err
	}
	if _, err := r.twice(ctx, http.MethodPut, path, ""); err != nil {
		return err
	}
	if _, err := r.twice(ctx, http.MethodPost, path+"/pay", ""); err != nil {
		return err
	}
	return r.expectCart(ctx, &r.wrongAfterwards, user,
		r.filled()[2], bakery.CartLine{Product: loaf, Quantity: 1, Selected: true, PriceCents: r.loafCents})
}

// pay returns the path of the checkout that was paid. It starts another if a busy machine lets the hold expire.
func (r *cartRun) pay(ctx context.Context, user string) (string, error) {
	for attempt := range maxWaves {
		path := fmt.Sprintf("/carts/%s/checkouts/%d", user, attempt)
		if _, err := r.twice(ctx, http.MethodPut, path, ""); err != nil {
			return "", err
		}
		bill, err := r.twice(ctx, http.MethodPost, path+"/pay", "")
		if err != nil {
			return "", err
		}
		if bill.Code == string(tooSlow) {
			continue
		}
		if bill.State != stock.Sold || bill.TotalCents != 3*r.loafCents+r.cakeCents {
			r.misbilled.Add(1)
		}
		for _, line := range bill.Lines {
			r.unitsPaid.Add(line.Quantity)
		}
		return path, nil
	}
	return "", fmt.Errorf("the checkouts cannot finish: payments keep taking over %v", timeToPay)
}
