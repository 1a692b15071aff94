package main

import (
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/stock"
)

//go:embed stock_textbook.lua
var textbookScript string

// A sale is what every side of a row sells, and to whom. Each order is for one
// unit, by a new buyer.
type sale struct {
	skus       int
	units      int64 // of each SKU
	goroutines int
	id         func(n int) string // spells the IDs of buyers and of orders
	latency    time.Duration      // added to each round trip of rueidis

	// The textbook script has one shard and a limit of one, whatever these say.
	shards      int
	perBuyer    int64
	minReplicas int
	confirms    bool // an order is a Reserve and a Confirm
}

// A seller is one side's way to run a sale.
type seller struct {
	// buy places order n. Its error for a SKU that has sold out is stock.ErrInsufficient.
	buy func(n int) error
	// sold asks Redis how many units have gone.
	sold func() (int64, error)
	// redis leads to the servers that do the work.
	redis rueidis.Client
}

type sellerOpener func(*harness.Turn, sale) (seller, error)

// shortID has 8 bytes.
func shortID(n int) string {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], uint32(n)|0xa<<28) // a letter first, or Redis might store a number
	return hex.EncodeToString(raw[:])
}

// uuid has the length and the alphabet of a UUID.
func uuid(n int) string {
	return fmt.Sprintf("%08x-7c1e-4b5a-9d3f-%012x", scatter(n, 1<<31), n)
}

func (s sale) skuNames(t *harness.Turn) []string {
	names := make([]string, t.Size(s.skus))
	for i := range names {
		names[i] = "sku-" + strconv.Itoa(i)
	}
	return names
}

func openStore(t *harness.Turn, s sale) (seller, error) {
	client, err := connect(t, withLatency(rueidisOption(t.Addr()), s.latency))
	if err != nil {
		return seller{}, err
	}
	return openStoreOn(t, client, s)
}

func (s sale) newStore(t *harness.Turn, client rueidis.Client) (*stock.Store, error) {
	store, err := stock.New(client, stock.Config{Name: "bench", Shards: s.shards, Journal: true, MinReplicas: s.minReplicas, RedisTimeout: patience})
	if err == nil {
		t.Cleanup(store.Close)
	}
	return store, err
}

func (s sale) items(t *harness.Turn) (items []stock.Item) {
	for _, sku := range s.skuNames(t) {
		items = append(items, stock.Item{SKU: sku, Units: s.units, PerBuyer: s.perBuyer})
	}
	return items
}

func (s sale) place(store *stock.Store, order stock.Order) (stock.Receipt, error) {
	if !s.confirms {
		return store.Deduct(context.Background(), order)
	}
	if _, err := store.Reserve(context.Background(), order); err != nil {
		return stock.Receipt{}, err
	}
	return store.Confirm(context.Background(), order.Buyer, order.ID)
}

func openStoreOn(t *harness.Turn, client rueidis.Client, s sale) (seller, error) {
	store, err := s.newStore(t, client)
	if err != nil {
		return seller{}, err
	}
	skus := s.skuNames(t)
	buy := func(n int) error {
		id := s.id(n)
		lines := []stock.Line{{SKU: skus[scatter(n, len(skus))], Units: 1}}
		receipt, err := s.place(store, stock.Order{ID: id, Buyer: id, Lines: lines})
		if err == nil && (receipt.State != stock.Sold || receipt.Replayed) {
			return fmt.Errorf("order %s got the receipt %+v", id, receipt)
		}
		return err
	}
	sold := func() (total int64, err error) {
		levels, err := store.Levels(t.Context(), skus)
		if err != nil {
			return 0, err
		}
		for _, sku := range skus {
			level := levels[sku]
			if level.Available+level.Sold != s.units {
				return 0, fmt.Errorf("%s had %d units and is now at %+v", sku, s.units, level)
			}
			total += level.Sold
		}
		return total, nil
	}
	return seller{buy, sold, client}, store.Create(t.Context(), s.items(t)...)
}

func openTextbookOnGoRedis(t *harness.Turn, s sale) (seller, error) {
	client, script := newGoRedis(t, s.goroutines), redis.NewScript(textbookScript)
	return openTextbook(t, s, func(keys []string, buyer string) (int64, error) {
		return script.Run(context.Background(), client, keys, buyer).Int64()
	})
}

func openTextbookOnRueidis(t *harness.Turn, s sale) (seller, error) {
	client, err := connect(t, withLatency(rueidisOption(t.Addr()), s.latency))
	if err != nil {
		return seller{}, err
	}
	script := rueidis.NewLuaScript(textbookScript)
	return openTextbook(t, s, func(keys []string, buyer string) (int64, error) {
		return script.Exec(context.Background(), client, keys, []string{buyer}).AsInt64()
	})
}

func openTextbook(t *harness.Turn, s sale, run func(keys []string, buyer string) (int64, error)) (seller, error) {
	admin := t.Admin()
	var keys [][]string
	var unitKeys []string
	fill := admin.B().Mset().KeyValue()
	for _, sku := range s.skuNames(t) {
		keys, unitKeys = append(keys, []string{"units:" + sku, "buyers:" + sku}), append(unitKeys, "units:"+sku)
		fill = fill.KeyValue("units:"+sku, strconv.FormatInt(s.units, 10))
	}
	buy := func(n int) error {
		switch reply, err := run(keys[scatter(n, len(keys))], s.id(n)); {
		case err != nil || reply == 1:
			return err
		case reply == 0:
			return stock.ErrInsufficient
		default:
			return errors.New("the script took a new buyer for an old one")
		}
	}
	sold := func() (total int64, err error) {
		levels, err := admin.Do(t.Context(), admin.B().Mget().Key(unitKeys...).Build()).AsIntSlice()
		for _, left := range levels {
			total += s.units - left
		}
		return total, err
	}
	return seller{buy, sold, admin}, admin.Do(t.Context(), fill.Build()).Error()
}
