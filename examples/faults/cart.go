package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/rpc"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/cart"
)

// Every Update adds one of a line of its own, and one to the line "total". Every
// merge brings one of a line of its own from a guest. No cart gets anywhere near the
// 2,000 updates after which it would forget a request.
const (
	cartUpdate = "cart.update" // all attempts; ID is its line, N the version and Items the cart that came back
	cartMerge  = "cart.merge"  // likewise, from filling the cart of the guest Who
	cartGet    = "cart.get"    // N and Items likewise
	cartSaved  = "cart.saved"  // the database took version N
	cartFinal  = "cart.final"  // a Get after the last Flush; M is the database's version

	cartsEvery = 2 * time.Second
	total      = "total"
	guestLine  = "guest"
)

var cartSlots = sync.OnceValue(func() []uint16 { return spreadSlots(64) })

func cartSlot(owner string) uint16 { return cartSlots()[xxhash.Sum64String(owner)%64] }

func cartConfig(db *rpc.Client) cart.Config {
	return cart.Config{Name: "carts", Database: cartTable{db}, FlushEvery: 500 * time.Millisecond}
}

func (o op) withCart(c cart.Cart) op {
	o.N, o.Items = c.Version, map[string]int64{}
	for _, line := range c.Lines {
		o.Items[line.SKU] = line.Quantity
	}
	return o
}

func openCart(a *app) error {
	config := cartConfig(a.db)
	config.Logger = a.logger
	carts, err := cart.New(a.client, config)
	if err != nil {
		return err
	}
	a.parts = append(a.parts, carts)
	a.probes = append(a.probes, carts.Flush, func(ctx context.Context) error {
		_, err := carts.Update(ctx, "probe"+a.newID(), cart.Add("probe", 1))
		return err
	})

	// Owners take turns, so each gets at most 17 of a process's steps.
	var turn int
	a.work(1, 40*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
		turn++
		o := op{Kind: cartUpdate, Key: fmt.Sprintf("user%s.%d", period(cartsEvery), turn%3), ID: a.newID()}
		var got cart.Cart
		send := func() (err error) {
			got, err = carts.Update(ctx, o.Key, cart.Once(o.ID), cart.Add(o.ID, 1), cart.Add(total, 1))
			return err
		}
		var err error
		if random.IntN(5) == 0 {
			o.Kind, o.ID, o.Who = cartMerge, guestLine+o.ID, guestLine+o.ID
			send = func() error {
				// A double click: both calls find the same pending merge, and the cart must show it once.
				var twin sync.WaitGroup
				twin.Go(func() { _, _ = carts.Merge(ctx, o.Who, o.Key, cart.MergeAdd) })
				defer twin.Wait()
				merged, err := carts.Merge(ctx, o.Who, o.Key, cart.MergeAdd)
				got = merged.Cart
				return err
			}
		}
		if o = a.begin(o); o.Kind == cartMerge {
			err = insist(ctx, func() error { _, err := carts.Update(ctx, o.Who, cart.Once(o.ID), cart.Add(o.ID, 1)); return err })
		}
		for sends := 1 + random.IntN(2); sends > 0 && err == nil; sends-- {
			err = insist(ctx, send)
		}
		a.end(o.withCart(got), outcome(err, nil))
	})
	a.work(1, 100*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
		earlier := int64(now()/cartsEvery) - random.Int64N(8)
		o := a.call(op{Kind: cartGet, Key: fmt.Sprintf("user%d.%d", earlier, random.IntN(3))})
		if got, err := carts.Get(ctx, o.Key); err == nil {
			a.end(o.withCart(got), ok)
		}
	})
	return nil
}

func auditCarts(ctx context.Context, r *run, client rueidis.Client) error {
	db, err := rpc.Dial("tcp", r.config.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	carts, err := cart.New(client, cartConfig(db))
	if err != nil {
		return err
	}
	defer carts.Close()
	if err := insist(ctx, func() error { return carts.Flush(ctx) }); err != nil {
		return err
	}
	var reads errgroup.Group
	reads.SetLimit(16)
	for owner := range byKey(r.of(cartUpdate, cartMerge)) {
		reads.Go(func() error {
			return insist(ctx, func() error {
				o := op{Kind: cartFinal, Key: owner, span: span{Start: now()}, Result: ok}
				got, err := carts.Get(ctx, owner)
				if err != nil {
					return err
				}
				for _, record := range query[[]cart.Record](db, "LoadCarts", []string{owner}) {
					o.M = record.Version
				}
				o.End = now()
				r.add(o.withCart(got))
				return nil
			})
		})
	}
	return reads.Wait()
}

func checkCart(r *report) {
	var (
		once   = r.promise("cart: an update or a merge counts once, all or nothing", "carts returned")
		kept   = r.promise("cart: no update or merge is lost", "changes")
		stored = r.promise("cart: the database gets every cart's last version", "carts")
		saves  = byKey(r.of(cartSaved))
	)
	for owner, ops := range byKey(r.of(cartUpdate, cartMerge, cartGet, cartFinal)) {
		for _, o := range ops {
			if o.Result != ok {
				continue
			}
			exact := true
			var updates int64
			for line, quantity := range o.Items {
				if line == total {
					continue
				}
				if !strings.HasPrefix(line, guestLine) {
					updates++
				}
				exact = exact && quantity == 1
			}
			exact = exact && updates == o.Items[total]
			once.judge(exact, false, "%v", o)

			if o.Kind == cartFinal {
				stored.judge(o.N == o.M, false, "%v", o)
			} else if o.Kind != cartGet {
				i := slices.IndexFunc(ops, func(later op) bool {
					return later.Result == ok && (later.Start > o.End || later.span == o.span) && (later.Items[o.ID] == 0 || later.N < o.N)
				})
				change := o
				if i >= 0 && ops[i].Items[o.ID] != 0 {
					change = writerOf(o, ops) // its own line is there, and only the version has gone back
				}
				kept.judgeKept(i < 0, witnessOfChange(r, change, saves[owner]), "%v is missing from %v", o, ops[max(i, 0)])
			}
		}
	}
}

// writerOf returns the call that made the version which a call returned. A merge
// that finds its work done only reads the cart, which may have been updated since.
func writerOf(o op, ops []op) op {
	i := slices.IndexFunc(ops, func(other op) bool { return other.Kind == cartUpdate && other.N == o.N })
	if o.Kind != cartMerge || i < 0 {
		return o
	}
	return ops[i]
}

// witnessOfChange tells what became of a change's process, if Redis lost the change before the database had it.
func witnessOfChange(r *report, change op, saves []op) fate {
	slot := cartSlot(change.Key)
	for _, save := range saves {
		if save.N >= change.N && !r.lost(slot, change.span, save.End) {
			return present
		}
	}
	witness := r.fateOf(change.Proc, slot, change.span)
	if change.Kind == cartMerge {
		witness = max(witness, r.fateOf(change.Proc, cartSlot(change.Who), change.span))
	}
	return witness
}
