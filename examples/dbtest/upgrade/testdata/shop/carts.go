package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cart"
)

// Carts keeps carts, and saves them in the table of the release's example.
type Carts struct{ store *cart.Store }

func openCarts(client rueidis.Client, db *sql.DB) *Carts {
	return &Carts{must(cart.New(client, cart.Config{Name: "shop", Database: table{db}, MaxQuantity: 1_000_000, RedisTimeout: patience}))}
}

// Addition adds one unit to a cart.
type Addition struct{ Owner, Request, SKU string }

func (c *Carts) Add(a Addition, _ *none) error {
	_, err := c.store.Update(ctx, a.Owner, cart.Once(a.Request), cart.Add(a.SKU, 1))
	return err
}

func (c *Carts) Merge(guestAndUser [2]string, _ *none) error {
	_, err := c.store.Merge(ctx, guestAndUser[0], guestAndUser[1], cart.MergeAdd)
	return err
}

func (c *Carts) Get(owner string, found *cart.Cart) (err error) {
	*found, err = c.store.Get(ctx, owner)
	return err
}

type table struct{ db *sql.DB }

func (t table) Load(ctx context.Context, owners []string) (records []cart.Record, _ error) {
	for _, owner := range owners {
		r := cart.Record{Owner: owner}
		err := t.db.QueryRowContext(ctx, "SELECT version, data FROM shopcache_demo_carts WHERE shop = 'shop' AND owner = ?", owner).Scan(&r.Version, &r.Data)
		if err == nil {
			records = append(records, r)
		} else if !errors.Is(err, sql.ErrNoRows) {
			return nil, err
		}
	}
	return records, nil
}

func (t table) Save(ctx context.Context, records []cart.Record) error {
	const upsert = `INSERT INTO shopcache_demo_carts VALUES ('shop', ?, ?, ?, ?) ON DUPLICATE KEY UPDATE
		data = IF(VALUES(version) >= version, VALUES(data), data),
		updated_at = IF(VALUES(version) >= version, VALUES(updated_at), updated_at),
		version = GREATEST(VALUES(version), version)`
	for _, r := range records {
		if _, err := t.db.ExecContext(ctx, upsert, r.Owner, r.Version, r.UpdatedAt.Unix(), r.Data); err != nil {
			return err
		}
	}
	return nil
}
