package cache_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/msgpack"
)

func ttlFor(ttl time.Duration) option {
	return func(c *config) { c.TTLFor = func(int, string) time.Duration { return ttl } }
}

func rawCodec(c *config)           { c.Codec = cache.Raw[string]{} }
func compressAbove(n int) option   { return func(c *config) { c.CompressAbove = n } }
func maxValueSize(size int) option { return func(c *config) { c.MaxValueSize = size } }

const year2100 = 4102444800000

// plant stores an entry for row 1 that is fresh until the year 2100.
func (f *fixture) plant(codec cache.Codec[string], compression, body string) {
	f.Helper()
	require.NoError(f, f.redis("SET", 1, cache.EntryWith(codec, year2100, compression, body)).Error())
}

func TestTTLFor(t *testing.T) {
	everywhere(t, func(f *fixture) {
		keys, _ := f.db.fill(30, "v")
		f.getMany(f.instance(f.batched, ttlFor(10*time.Hour)), keys...).value()
		var ttls []time.Duration
		for _, key := range keys {
			ttls = append(ttls, f.ttl(key))
		}
		assert.LessOrEqual(f, slices.Max(ttls), 10*time.Hour)
		assert.Greater(f, slices.Min(ttls), 9*time.Hour-time.Minute)
		assert.Greater(f, slices.Max(ttls)-slices.Min(ttls), 10*time.Minute)

		require.NoError(f, f.instance(ttlFor(0)).Write(f.Context(), 1, f.commit("v2")))
		assert.InDelta(f, 30, f.ttl(1).Minutes(), 4)

		brief := f.instance(ttlFor(time.Millisecond), lastingCopies)
		f.change(brief, "v3")
		f.expect(brief.Get, 1, "v3")
		f.db.set(1, "v4")
		f.awaitValue(brief, 1, "v4")
	})
}

func TestUncacheableValueIsKeptNowhere(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		option    option
		oversized int64
	}{"TTLFor": {ttlFor(-1), 0}, "MaxValueSize": {maxValueSize(500), 5}} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(f *fixture) {
				large := strings.Repeat("x", 501) // and small once it is compressed
				a, link := f.linked(c.option, rawCodec, compressAbove(1))
				b := f.instance(rawCodec, lastingCopies)
				f.expect(b.Get, 1, "v1")
				require.NoError(f, a.Write(f.Context(), 1, f.commit(large)))
				f.expect(a.Get, 1, large)
				f.expect(a.Get, 1, large)
				assert.Empty(f, f.entry(1))

				link.Cut()
				f.expect(a.Get, 1, large)
				f.expect(a.Get, 1, large)
				assert.EqualValues(f, 4, a.Stats().Loads)
				assert.Equal(f, c.oversized, a.Stats().Oversized)
				f.awaitValue(b, 1, large)
			})
		})
	}
}

func TestPanicInTTLForIsAnError(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a := f.instance(hot, noLocal, func(c *config) { c.TTLFor = func(int, string) time.Duration { panic("no date") } })
		assert.ErrorContains(f, f.get(a.Get, 1).failure(), "no date")
		assert.Empty(f, f.entry(1))
		f.expect(f.instance().Get, 1, "v1")
		f.expect(a.Get, 1, "v1")
	})
}

func TestCloneGivesEachCallerItsOwn(t *testing.T) {
	everywhere(t, func(f *fixture) {
		cfg := cache.Config[int, []byte]{Name: f.name, Load: inputConstant[int]([]byte("v1"), nil), Codec: cache.Raw[[]byte]{}, Clone: bytes.Clone}
		for range 2 { // the first loads, and the second reads Redis
			l := inputLoader(f.T, f.client, cfg)
			for range 2 {
				rows, err := l.GetMany(f.Context(), []int{1, 2})
				require.NoError(f, err)
				for _, value := range [][]byte{rows[1], rows[2], inputGet(f.T, l, 2), inputGet(f.T, l, 3)} {
					assert.Equal(f, "v1", string(value))
					clear(value)
				}
			}
		}
	})
}

func TestLocalBytesBoundsMemory(t *testing.T) {
	onRealServers(t, func(f *fixture) {
		keys, _ := f.db.fill(100, strings.Repeat("x", 1000))
		a := f.instance(f.batched, compressAbove(1), func(c *config) { c.LocalBytes = 13_000 })
		f.getMany(a, keys...).value()
		f.await("ten entries in memory", func() bool { return a.Stats().LocalEntries == 10 })
	})
}

func TestCompressionSettingsReadEachOther(t *testing.T) {
	everywhere(t, func(f *fixture) {
		noise := make([]byte, 20<<10)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		fleet := map[int]*loader{}
		for _, above := range []int{-1, 0, 100} {
			fleet[above] = f.instance(rawCodec, noLocal, compressAbove(above))
		}
		for _, c := range []struct {
			above      int
			value      string
			compressed bool
		}{
			{0, strings.Repeat("x", 10<<10), false},
			{0, strings.Repeat("x", 10<<10+1), true},
			{0, string(noise), false},
			{100, strings.Repeat("x", 101), true},
			{-1, strings.Repeat("x", 1<<20), false},
			{0, strings.Repeat("x", 1<<20), true},
		} {
			require.NoError(f, fleet[c.above].Write(f.Context(), 1, f.commit(c.value)))
			in := f.inspect(fleet[-1], 1)
			assert.Equal(f, c.compressed, in.Compressed)
			assert.Equal(f, c.compressed, in.Size < len(c.value))
			for _, l := range fleet {
				f.expect(l.Get, 1, c.value)
			}
		}
		assert.Zero(f, f.db.loads(1))
	})
}

func TestCompressedFormatIsPinned(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, value := f.instance(rawCodec, noLocal, compressAbove(1)), strings.Repeat("ab", 32)
		// An S2 block: 64 bytes in all, the literal "ab", and 62 bytes copied from 2 back.
		f.plant(cache.Raw[string]{}, "s2", "\x40\x04ab\xf6\x02\x00")
		f.expect(a.Get, 1, value)

		require.NoError(f, a.Write(f.Context(), 1, f.commit(value)))
		header, body, _ := strings.Cut(f.entry(1), "\n")
		assert.Regexp(f, `^v1 - 0 - value \d{13} @\w+\.\w+,\w+ 0 raw/\w{12} s2$`, header)
		plain, err := s2.Decode(nil, []byte(body))
		require.NoError(f, err)
		assert.Equal(f, value, string(plain))
	})
}

func TestUnreadableBodyIsAMissAndIsRepaired(t *testing.T) {
	bomb := string(s2.Encode(nil, make([]byte, 1<<20+1)))
	everywhere(t, func(f *fixture) {
		a := f.instance(rawCodec, noLocal)
		for name, c := range map[string]struct {
			compression, body string
			decodeErrors      int64
		}{
			"a bomb":              {"s2", bomb, 0},
			"a claim of a GiB":    {"s2", string(binary.AppendUvarint(nil, 1<<30)) + "\x04ab", 0},
			"large as it is":      {"-", strings.Repeat("x", 1<<20+1), 0},
			"cut short":           {"s2", "\x40\x04ab", 1},
			"no length":           {"s2", "", 1},
			"unknown compression": {"zstd", "wrong", 0},
		} {
			before := a.Stats().DecodeErrors
			f.plant(cache.Raw[string]{}, c.compression, c.body)
			assert.Len(f, f.get(a.Get, 1).value(), len("v1"), name)
			assert.Regexp(f, ` 0 raw/\w{12} -\nv1$`, f.entry(1), name)
			assert.Equal(f, c.decodeErrors, a.Stats().DecodeErrors-before, "%s: what is too large is not even tried", name)
		}
	})
}

func TestOtherCodecsEntryIsAMiss(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.db.set(1, `"quoted"`) // which JSON would take for another value
		for i, codec := range []cache.Codec[string]{cache.Raw[string]{}, nil, msgpack.Codec[string]{}, cache.Raw[string]{}} {
			l := f.instance(noLocal, func(c *config) { c.Codec = codec })
			f.expect(l.Get, 1, `"quoted"`)
			f.expect(l.Get, 1, `"quoted"`)
			assert.Equal(f, i+1, f.db.loads(1))
			assert.Zero(f, l.Stats().DecodeErrors)
		}
	})
}
