package topology_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func read(ctx context.Context, client rueidis.Client) (topology.Layout, error) {
	var askers sync.WaitGroup
	defer askers.Wait()
	return topology.Read(ctx, client, &askers)
}

func TestSlot(t *testing.T) {
	assert.EqualValues(t, 0x31C3, topology.Slot("123456789")) // the check value of CRC-16/XMODEM
	assert.EqualValues(t, 0x31C3, topology.Slot("a{123456789}b"))
}

func TestOwnersAndEqual(t *testing.T) {
	layout := topology.Layout{
		{Addr: "a", Slots: []topology.Range{{First: 0, Last: 9}, {First: 20, Last: 29}}},
		{Addr: "b", Slots: []topology.Range{{First: 10, Last: 19}, {First: 16383, Last: 16383}}},
	}
	owners := layout.Owners()
	for slot, want := range map[int]uint16{9: 0, 10: 1, 19: 1, 20: 0, 16382: 0, 16383: 1} {
		assert.Equal(t, want, owners[slot], "slot %d", slot)
	}
	assert.True(t, layout.Equal(topology.Layout{layout[0], layout[1]}))
	assert.False(t, layout.Equal(layout[:1]))
	assert.False(t, layout.Equal(topology.Layout{layout[0], {Addr: "c", Slots: layout[1].Slots}}))
	assert.False(t, layout.Equal(topology.Layout{layout[0], {Addr: "b", Slots: layout[1].Slots[:1]}}))

	lone := topology.Primary{Slots: layout[1].Slots[1:]}
	assert.EqualValues(t, 16383, topology.Slot(lone.Tag(1)))
	assert.NotEqual(t, lone.Tag(0), lone.Tag(1))
}

func TestTagsRouteToTheirPrimary(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		client := srv.Client(t)
		layout, err := read(t.Context(), client)
		require.NoError(t, err)
		require.Len(t, layout, len(srv.Addrs()))
		if srv.Kind() == redistest.Single {
			assert.Equal(t, topology.Whole(), layout)
		}

		name := redistest.Name(t)
		var keys []string
		for i, primary := range layout {
			keys = append(keys, name+"{"+primary.Tag(i)+"}"+strconv.Itoa(i))
			require.NoError(t, client.Do(t.Context(), client.B().Set().Key(keys[i]).Value("").Build()).Error())
		}
		for i, reply := range srv.OnEach(t, "KEYS", name+"*") {
			held, err := reply.AsStrSlice()
			require.NoError(t, err)
			assert.Equal(t, keys[i:i+1], held)
		}
	})
}

func TestReadAsksOneNodeAfterAnother(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		if srv.Kind() == redistest.Single {
			return // it is never asked
		}
		client, broken := srv.Client(t), errors.New("broken")
		fail := func(context.Context) error { return broken }
		var askers sync.WaitGroup
		defer askers.Wait()
		returned := make(chan struct{})
		defer close(returned)
		hang := func(ctx context.Context) error {
			<-returned
			assert.NotErrorIs(t, ctx.Err(), context.Canceled, "that would fail all who share the dial")
			return broken
		}
		faulty := func(nodes int, fault func(context.Context) error) rueidis.Client {
			var asked atomic.Int64
			return redistest.Tap(client, func(ctx context.Context, _ [][]string, send func()) error {
				if asked.Add(1) <= int64(nodes) {
					return fault(ctx)
				}
				send()
				return nil
			})
		}

		nodes := len(srv.Addrs())
		for _, fault := range []func(context.Context) error{fail, hang} {
			layout, err := topology.Read(t.Context(), faulty(nodes-1, fault), &askers)
			require.NoError(t, err)
			assert.Len(t, layout, nodes)
		}
		_, err := read(t.Context(), faulty(nodes, fail))
		assert.ErrorIs(t, err, broken)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = topology.Read(ctx, faulty(nodes, hang), &askers)
		assert.ErrorIs(t, err, context.Canceled)
	})
}
