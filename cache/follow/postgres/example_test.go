package postgres_test

import (
	"context"
	"log"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/follow/postgres"
)

var (
	client  rueidis.Client
	prices  *cache.Loader[int64, int64]
	pages   *cache.Loader[string, string]
	address string
)

func ExampleOpen() {
	ctx := context.Background()
	follower, err := postgres.Open(ctx, client, address, follow.Config{ // or mysql.Open
		Name: "shop",
		Tables: []follow.Table{{
			Name:    "products",
			Caches:  []follow.Cache{prices, pages},
			Columns: []string{"id", "category"},
			Map: func(change follow.Change) (refs []cache.Ref) {
				for _, row := range change.Rows() { // the old row and the new one
					refs = append(refs, prices.Ref(row.Int("id")), pages.TagRef(row.Text("category")))
				}
				return refs
			},
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer follower.Close()
}
