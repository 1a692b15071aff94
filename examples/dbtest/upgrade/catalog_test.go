package upgrade_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
)

const (
	// The products from 0 up to repriced change all the time. The rest are inserted during the run.
	repriced = 8
	// neverInserted is turned away by a filter that works, but for a chance of one in 10^9.
	neverInserted = -1
)

type price struct{ ID, Cents int }

// catalog is what the writers have been told is done. Prices and the discount only rise.
type catalog struct {
	cents    [repriced]atomic.Int64
	discount atomic.Int64
	inserted atomic.Int64
}

// setPrice changes or inserts a row through any instance, and reads it back there.
func (s *story) setPrice(method string, p price) {
	if n := s.today.Load(); n != nil && rand.N(3) == 0 {
		assert.NoError(s.t, n.change(context.Background(), n.products.Ref(p.ID), "REPLACE INTO products VALUES (?, ?)", p.ID, p.Cents))
		built, err := n.tiles.Get(context.Background(), p.ID)
		assert.NoError(s.t, err)
		assert.Equal(s.t, p.Cents, built.Cents, "a tile after the outbox")
		return
	}
	in := s.pick()
	ask[none](in, method, p)
	assert.Equal(s.t, p.Cents, ask[int](in, "Catalog.Get", p.ID), "%s after its own %s", in.name, method)
}

func (s *story) reprice(int) {
	// A Clear is left to changeUnderTiles. That of an old instance pauses the new ones, which take it for a wipe.
	ways := []string{"Invalidate", "Write", "Invalidate", "Write", "InvalidatePrefix"}
	id := rand.N(repriced)
	p := price{ID: id, Cents: int(s.catalog.cents[id].Load()) + 1}
	s.setPrice("Catalog."+ways[rand.N(len(ways))], p)
	s.catalog.cents[p.ID].Store(int64(p.Cents))
	s.readPrice(p.ID)
}

func (s *story) browse(int) { s.readPrice(rand.N(repriced)) }

func (s *story) readPrice(id int) {
	least, discount := int(s.catalog.cents[id].Load()), int(s.catalog.discount.Load())
	for _, in := range s.all() {
		ask[int](in, "Catalog.Get", id)
		assert.GreaterOrEqual(s.t, ask[int](in, "Catalog.GetStrict", id), least, "a Strict read of %d on %s", id, in.name)
	}
	n := s.today.Load()
	if n == nil {
		return
	}
	cents, err := n.products.Strict().Get(context.Background(), id)
	assert.NoError(s.t, err)
	assert.GreaterOrEqual(s.t, cents, least, "a Strict read of tagged product %d", id)
	built, err := n.tiles.Strict().Get(context.Background(), id)
	assert.NoError(s.t, err)
	assert.GreaterOrEqual(s.t, built.Discount, discount, "a Strict read of tile %d", id)
}

func (s *story) discount(n int) {
	today := s.today.Load()
	assert.NoError(s.t, today.change(context.Background(), today.tiles.TagRef("discounted"), "UPDATE discount SET cents = ?", n))
	s.catalog.discount.Store(int64(n))
	s.browse(n)
}

// insert adds a product, which instances have just looked for in vain, while another rebuilds the filter now and then.
func (s *story) insert(n int) {
	id := repriced + n - 1
	for _, in := range s.all() {
		assert.ErrorContains(s.t, in.client.Call("Catalog.GetStrict", id, new(int)), "not found")
	}
	together(2, func(i int) {
		if i == 0 {
			s.setPrice("Catalog.Invalidate", price{ID: id, Cents: id})
		} else if n%5 == 0 {
			ask[none](s.pick(), "Catalog.Rebuild", false)
		}
	})
	s.catalog.inserted.Store(int64(n))
	for _, in := range s.all() {
		assert.Equal(s.t, id, ask[int](in, "Catalog.GetStrict", id), "a new row on %s", in.name)
		assert.Empty(s.t, ask[[]int](in, "Catalog.Absent", upTo(repriced)), "the filter of %s", in.name)
	}
}

func upTo(n int) (ids []int) {
	for id := range n {
		ids = append(ids, id)
	}
	return ids
}

// awaitCatalog waits until every filter and every plain read agrees with the rows. Nothing may be writing.
func (s *story) awaitCatalog() {
	ids := upTo(repriced + int(s.catalog.inserted.Load()))
	for _, in := range s.all() {
		await(s.t, "the filter of "+in.name+" turns away only what is absent", func() bool {
			return slices.Equal([]int{neverInserted}, ask[[]int](in, "Catalog.Absent", append(ids, neverInserted)))
		})
	}
	for _, id := range ids[:min(len(ids), 3*repriced)] {
		want := tile{Cents: id, Discount: int(s.catalog.discount.Load())}
		if id < repriced {
			want.Cents = int(s.catalog.cents[id].Load())
		}
		for _, in := range s.all() {
			await(s.t, fmt.Sprint(in.name, " has the price of ", id), func() bool { return ask[int](in, "Catalog.Get", id) == want.Cents })
		}
		if n := s.today.Load(); n != nil {
			await(s.t, fmt.Sprint("tile ", id, " equals its rows"), func() bool {
				built, err := n.tiles.Get(s.t.Context(), id)
				return err == nil && built == want && n.filter.MayContain(s.t.Context(), strconv.Itoa(id))
			})
		}
	}
}

// changeUnderTiles has an instance make each kind of change while nothing else could end the cached values.
func (s *story) changeUnderTiles(in *instance) {
	for id, way := range []string{"Invalidate", "Write", "InvalidatePrefix", "Clear"} {
		s.awaitCatalog()
		ask[none](in, "Catalog."+way, price{ID: id, Cents: int(s.catalog.cents[id].Add(1))})
	}
	s.awaitCatalog()
}
