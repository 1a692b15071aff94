package cache_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStrictSkipsLocalLevel(t *testing.T) {
	eachChange(t, func(f *fixture, change func(*loader)) {
		a := f.instanceOn(f.lagging())
		f.expect(a.Get, 1, "v1")
		change(f.instance())

		f.expect(a.Get, 1, "v1")
		f.expect(a.Strict().Get, 1, "v2")
		rows, err := a.Strict().GetMany(f.Context(), []int{1, 2})
		require.NoError(f, err)
		assert.Equal(f, map[int]string{1: "v2"}, rows)
	})
}

func TestStrictSharesNoOlderRead(t *testing.T) {
	everywhere(t, func(f *fixture) {
		b := f.instance()
		f.expect(b.Get, 1, "v1")
		client, reply := f.delayReply(f.lagging())
		a := f.instanceOn(client)
		first := f.get(a.Strict().Get, 1)
		reply.await()
		f.change(b, "v2")
		second := f.get(a.Strict().Get, 1)
		reply.open()

		assert.Equal(f, "v1", first.value())
		assert.Equal(f, "v2", second.value())
	})
}

func TestStrictTakesNoStaleValue(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.leaveStale()
		a := f.instance(revalidate, staleIfError)
		f.db.fail(errSource)
		assert.ErrorIs(f, f.get(a.Strict().Get, 1).failure(), errSource)

		f.db.fail(nil)
		f.db.set(1, "v2")
		f.expect(a.Strict().Get, 1, "v2")
	})
}

func TestStrictReadsSourceWithoutRedis(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, link := f.linked()
		f.expect(a.Get, 1, "v1")
		link.Cut()
		_, load := f.pausedGet(a.Strict().Get, 1)
		f.change(f.instance(), "v2")
		second := f.get(a.Strict().Get, 1)
		load.open()
		assert.Equal(f, "v2", second.value())
	})
}
