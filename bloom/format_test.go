package bloom_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
)

// storedChunks is version 1 of a filter of "" and "abc", with 2,875,520 bits and 7
// hashes. The offsets follow from the published XXH64 values of those two texts.
func storedChunks() [2]string {
	var chunks [2]string
	for i, c := range []struct {
		size    int
		offsets []int
	}{
		{262_144, []int{1635215, 120340, 1927008, 1468388, 772066, 565840, 195478, 98401, 1276632, 894463, 1828874}},
		{97_296, []int{590524, 608888, 381065}},
	} {
		data := make([]byte, c.size)
		for _, offset := range c.offsets {
			data[offset/8] |= 0x80 >> (offset % 8)
		}
		chunks[i] = string(data)
	}
	return chunks
}

func TestVersion1IsWritten(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.cfg.Capacity = 300_000
		heard := make(chan string, 10)
		a := f.on(lossyClient{f.client, func(m string) bool { heard <- m; return true }})
		require.NoError(t, a.Rebuild(t.Context(), keys("")))
		require.NoError(t, f.ready(a).Add(t.Context(), "abc"))

		assert.Equal(t, []string{f.key("bits:1:0"), f.key("bits:1:1"), f.key("settings")}, f.srv.Keys(t, f.key("")))
		assert.Regexp(t, `^v1 \d{16}:1:2875520:7:300000 -$`, f.text("HGET", f.key("settings"), "header"))
		assert.Equal(t, "1", f.text("HGET", f.key("settings"), "adds"))
		got := [2]string{f.text("GET", f.key("bits:1:0")), f.text("GET", f.key("bits:1:1"))}
		if got != storedChunks() {
			t.Error("the bits are not those of version 1")
		}
		message := <-heard
		if strings.HasPrefix(message, "v1 ") { // the switch, if the subscription came first
			message = <-heard
		}
		assert.Regexp(t, `^1 67656e6572617469[0-9a-f]{16}44bc2cf5ad770999$`, message)
	})
}

func TestVersion1IsRead(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.do("SET", f.key("bits:0:0"), storedChunks()[0])
		f.do("SET", f.key("bits:0:1"), storedChunks()[1])
		f.do("HSET", f.key("settings"), "header", "v1 1700000000000000:0:2875520:7:300000 -", "adds", "12")
		a := f.instance()
		f.knows(a, "abc")
		assert.False(t, denies(a, ""))
	})
}

func TestChunkOfAnotherSizeIsNotServed(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		require.NoError(t, f.built().Close())
		f.do("SET", f.chunks()[0], "12345678")
		f.staysUnsure(f.instance())
	})
}

func TestUnknownFormatIsLeftAlone(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		const later = "v2 something else"
		a := f.built()
		f.do("HSET", f.key("settings"), "header", later)
		eventually(t, "it is logged", func() bool { return f.log.count("cannot be read") > 0 && !a.Ready() })
		assert.ErrorIs(t, a.Rebuild(t.Context(), keys()), bloom.ErrUnreadable)
		err := a.Add(t.Context(), "new")
		assert.ErrorIs(t, err, bloom.ErrUnreadable)
		assert.ErrorIs(t, err, bloom.ErrPending)
		assert.Equal(t, later, f.text("HGET", f.key("settings"), "header"))

		f.do("SET", f.key("settings"), "no hash")
		assert.ErrorIs(t, a.Rebuild(t.Context(), keys()), bloom.ErrUnreadable)

		f.do("DEL", f.key("settings"))
		require.NoError(t, a.Rebuild(t.Context(), keys("row")))
		f.knows(a, "row")
	})
}
