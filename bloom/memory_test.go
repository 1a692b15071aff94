package bloom

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/service"
)

func TestDownloadIsServedOnlyIfNothingCameBetween(t *testing.T) {
	shape := geometry{bits: 1024, hashes: 3, capacity: 100}
	stored := newHeader(generation{id: 5, geometry: shape}, generation{})
	overflow := func(m *memory) { m.pending = maxPending; m.settle(&addition{hashes: []uint64{1}}, false) }
	for name, c := range map[string]struct {
		before, during func(*memory)
		served         bool
	}{
		"the next message":              {during: func(m *memory) { m.hear("1 " + formatHashes([]uint64{7})) }, served: true},
		"news of this switch":           {during: func(m *memory) { m.hear(stored.raw) }, served: true},
		"a gap":                         {during: func(m *memory) { m.hear("2 ") }},
		"news of another switch":        {during: func(m *memory) { m.hear("v1 6:1:1024:3:100 -") }},
		"a gap in this generation":      {during: func(m *memory) { m.hear("2 " + formatAdd(5, nil)) }},
		"a switch from this generation": {during: func(m *memory) { m.hear("v1 6:1:1024:3:100 - after 5") }},
		"another database's add":        {during: func(m *memory) { m.hear("9 " + formatAdd(4, nil)) }, served: true},
		"another database's switch":     {during: func(m *memory) { m.hear("v1 6:1:1024:3:100 - after 4") }, served: true},
		"a damaged message":             {during: func(m *memory) { m.hear("1 abc") }},
		"a new subscription":            {during: func(m *memory) { m.listen(true) }},
		"Close":                         {during: (*memory).close},
		"keys given up on":              {before: overflow, during: func(*memory) {}},
		"their discard":                 {before: overflow, during: func(m *memory) { m.discarded(1) }},
	} {
		m := &memory{}
		if c.before != nil {
			c.before(m)
		}
		mark, _ := m.beginLoad()
		m.receive(status{header: stored})
		c.during(m)
		m.serve(mark)
		assert.Equal(t, c.served, m.serving.Load() != nil, name)
	}
}

func TestAddBetweenStatusAndDownloadLeavesNoGap(t *testing.T) {
	m := &memory{}
	mark, _ := m.beginLoad()
	m.hear("1 " + formatAdd(5, nil))
	m.receive(status{header: newHeader(generation{id: 5, geometry: geometry{bits: 1024}}, generation{})})
	m.hear("2 " + formatAdd(5, nil))
	m.serve(mark)
	assert.NotNil(t, m.serving.Load())
}

func TestNewsOfAMissingFilterAsksForACheck(t *testing.T) {
	for _, text := range []string{"gone", "1 " + formatAdd(0, nil), "v1 6:1:1024:3:100 - after 0"} {
		m := &memory{doubted: service.NewSignal(), copy: newBitset(geometry{bits: 1024}, 5)}
		m.hear(text)
		assert.Len(t, m.doubted, 1, text)
		assert.Zero(t, m.doubts, text)
	}
}

func FuzzHeader(f *testing.F) {
	for _, seed := range []string{
		"", "v1 - -", "v1 5:0:1024:7:100 6:1:2147483648:64:1", "v2 - -", "v1 5:0:1024:7:100 6:0:1024:7:100",
		"v1 5:2:1024:7:1 -", "v1 5:0:0:7:1 -", "v1 5:0:1025:7:1 -", "v1 5:0:2147483712:7:1 -", "v1 5:0:1024:0:1 -", "v1 5:0:1024:65:1 -",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		h, err := parseHeader(raw)
		if err != nil || raw == "" {
			assert.Zero(t, h)
			return
		}
		assert.Equal(t, raw, newHeader(h.current, h.next).raw)
		assert.False(t, h.current.id != 0 && h.next.id != 0 && h.current.bank == h.next.bank)
		for _, g := range []generation{h.current, h.next} {
			if g != (generation{}) {
				last, _ := g.position(1<<64 - 1)
				assert.Less(t, last/64, g.bits/64, "a bit lies in a word")
				assert.True(t, g.bank <= 1 && g.chunks() <= maxChunks && g.hashes >= 1 && g.hashes <= maxHashes, raw)
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add("1 00000000000000ff", uint64(0))
	f.Add("gone", uint64(1<<64-1))
	f.Fuzz(func(t *testing.T, text string, hash uint64) {
		assert.Equal(t, []uint64{hash}, parseMessage("1 "+formatAdd(5, []uint64{hash})).hashes)
		_, hashes, ok := parseAdd(text)
		assert.Equal(t, ok, parseMessage(text).isAdd)
		if ok && len(hashes) > 0 {
			_, longer, ok := parseAdd(text + formatHashes([]uint64{hash}))
			assert.True(t, ok)
			assert.Equal(t, append(hashes, hash), longer)
		}
	})
}
