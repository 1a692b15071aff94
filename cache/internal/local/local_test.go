package local

import (
	"hash/maphash"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/internal/entry"
)

func trusted(t *testing.T, bound Bound) Copies[int, string] {
	m, err := New(bound)
	require.NoError(t, err)
	m.Trust(true)
	return NewCopies[int, string](m)
}

func lasting(m *Memory) Terms { return Terms{Stamp: m.Stamp("id"), Expires: m.Now() + time.Hour} }

var rye = entry.Row{Found: true, Value: "rye"}

func TestCopyEndsWithItsTerms(t *testing.T) {
	for name, end := range map[string]func(*Memory){
		"outdated":     func(m *Memory) { m.Outdate("id") },
		"all outdated": (*Memory).OutdateAll,
		"not trusted":  func(m *Memory) { m.Trust(false) },
		"closed":       (*Memory).Close,
		"expired":      func(m *Memory) { m.started = m.started.Add(-time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			m := trusted(t, Bound{Entries: 10})
			terms := lasting(m.Memory)
			m.Put(1, "1", rye, terms)
			c := intoFront(t, m, 1)
			assert.Equal(t, "rye", c.Value)

			end(m.Memory)
			m.Put(2, "2", rye, terms) // a reply that was overtaken
			for _, key := range []int{1, 2} {
				c, _ = m.Get(key)
				assert.Nil(t, c)
				assert.Nil(t, m.Peek(key))
			}
		})
	}
}

func TestUntrustedMemoryKeepsNothing(t *testing.T) {
	m := trusted(t, Bound{Entries: 10})
	m.Trust(false)
	m.Put(1, "1", rye, lasting(m.Memory))
	assert.Nil(t, m.Peek(1))
}

func TestKeysWithOneHashAreToldApart(t *testing.T) {
	m := trusted(t, Bound{Entries: 10})
	m.Put(1, "1", rye, lasting(m.Memory))
	m.copies.Set(m.hash(2), m.Peek(1))
	c, _ := m.Get(2)
	assert.Nil(t, c)
	assert.Nil(t, m.Peek(2))
}

func TestPrivateRowNeedsItsWitnessAndItsID(t *testing.T) {
	p, err := NewPrivate(Bound{Entries: 10})
	require.NoError(t, err)
	witness := entry.Entry{Content: "first", Kind: entry.KindNotFound, FreshUntil: 200}
	p.Put("a", rye, witness.Witness(), 100)
	p.rows.Set(maphash.String(p.seed, "b"), p.rows.peek(maphash.String(p.seed, "a")))

	assert.Nil(t, p.Under("a", &entry.Entry{Content: "second"}))
	assert.Nil(t, p.Under("b", &witness))
	assert.Equal(t, &rye, p.Under("a", &witness))
	assert.Equal(t, entry.Entry{Content: "first", Kind: entry.KindValue, FreshUntil: 100}, witness)
}

func intoFront(t *testing.T, m Copies[int, string], key int) (c *Copy[int, string]) {
	for range fullyTold + 1 {
		c, _ = m.Get(key)
		require.NotNil(t, c)
	}
	require.Same(t, &c.Header, m.front.slot(m.hash(key)).Load())
	return c
}

func TestTheFrontLetsGoOfACopyThatIsReplaced(t *testing.T) {
	m := trusted(t, Bound{Entries: 10})
	m.Put(1, "1", rye, lasting(m.Memory))
	intoFront(t, m, 1)
	m.Put(1, "1", entry.Row{Found: true, Value: "spelt"}, lasting(m.Memory))
	assert.Nil(t, m.front.slot(m.hash(1)).Load())
	assert.Equal(t, "spelt", intoFront(t, m, 1).Value)
}

func TestACopyThatHasLeftTheStoreStaysOutOfTheFront(t *testing.T) {
	m := trusted(t, Bound{Entries: 10})
	m.Put(1, "1", rye, lasting(m.Memory))
	found, slot := m.Peek(1), m.front.slot(m.hash(1))
	m.Put(1, "1", rye, lasting(m.Memory))
	offer(slot, &found.Header)
	assert.Nil(t, slot.Load())
}

// settle lets the store finish its evictions.
func settle(m Copies[int, string]) { m.copies.(otterStore).CleanUp() }

func TestTheFrontKeepsNoEvictedCopy(t *testing.T) {
	const size = 100
	m := trusted(t, Bound{Entries: size})
	for key := range 20 * size {
		m.Put(key, "key", rye, lasting(m.Memory))
		for range 2 * fullyTold {
			m.Get(key)
		}
		settle(m)
	}
	assert.LessOrEqual(t, m.Size(), size)
	slots := *m.front.slots.Load()
	assert.LessOrEqual(t, len(slots), 2*slotsPerCopy*size)
	for i := range slots {
		if c := slots[i].Load(); c != nil {
			assert.NotNil(t, m.Peek((*Copy[int, string])(unsafe.Pointer(c)).key))
		}
	}
}

func TestPopularKeysSurviveAScan(t *testing.T) {
	const size, popular = 1000, 100
	m := trusted(t, Bound{Entries: size})
	misses := 0
	read := func(key int) (hit bool) {
		c, _ := m.Get(key)
		if c == nil {
			m.Put(key, "key", rye, lasting(m.Memory))
		}
		settle(m)
		return c != nil
	}
	for n := range 2 * fullyTold * popular {
		read(n % popular)
	}
	// Between two reads of a popular key come twice as many cold ones as the store can hold.
	const reads = 30 * popular
	for n := range reads {
		for i := range 2 * size / popular {
			read(-1 - n*size - i)
		}
		if !read(n % popular) {
			misses++
		}
	}
	assert.Less(t, misses, reads/5)
}

func TestStringKeysOfAnyLengthKeepTheirSpelling(t *testing.T) {
	type sku string
	m := NewCopies[sku, string](trusted(t, Bound{Entries: 1000}).Memory)
	for length := range shortKey + 2 {
		text := strings.Repeat("k", length)
		for key, spelled := range map[sku]string{sku(text): text, sku("K" + text): "k" + text} {
			m.Put(key, spelled, rye, lasting(m.Memory))
			c, _ := m.Get(key)
			require.NotNil(t, c, key)
			assert.Equal(t, spelled, c.Spelled)
			assert.Equal(t, "rye", c.Value)
		}
	}
}
