package verdict

import (
	"context"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/order"
	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// Sales returns a store's committed verdicts that say sold. One may come twice.
func (c *Court) Sales(ctx context.Context, storeID string) (sales []order.Verdict, err error) {
	rows := table{c.db, c.located, c.finder.Config.Name, storeID}
	for _, which := range []int{fresh, carried} { // a row moves only from the first to the second
		err := rows.eachPage(ctx, which, func(page []order.Verdict) error {
			sales = append(sales, slices.DeleteFunc(page, func(v order.Verdict) bool { return v.State != record.Sold })...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return sales, nil
}

// ProvesLoss reports whether a transaction has committed whose order the shard has
// neither pinned nor sold. It can be called during a roll call.
func (c *Court) ProvesLoss(ctx context.Context, sh *shard.Shard) (bool, error) {
	sales, err := c.Sales(ctx, sh.Set.ID)
	if err != nil {
		return false, err
	}
	sales = slices.DeleteFunc(sales, func(v order.Verdict) bool { return v.Home(sh.Set) != sh })
	for some := range slices.Chunk(sales, pageRows) {
		keys := make([]string, len(some))
		for i, sale := range some {
			keys[i] = sh.Keys.Order(sale.Name)
		}
		reply, err := sh.Reads.Urgent().Do(ctx, command.Command{Name: "MGET", Keys: keys})
		if err != nil {
			return false, err
		}
		for i, raw := range shard.Texts(reply) {
			stored := (&record.Fields{Rest: raw}).Order()
			if stored.Pin == "" && len(some[i].Steps(sh, stored, time.Now().UnixMilli())) > 0 {
				return true, nil
			}
		}
	}
	return false, nil
}
