package table

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/internal/ref"
)

func TestStoredFormat(t *testing.T) {
	p := courier.Parcel{
		Address: courier.Address{Cache: "prices", Needs: ref.Needs{Filter: "ids", OwnFilter: true, Regions: true, Again: 2 * time.Second}},
		Keys:    []string{"7", ""}, Tags: []string{"a\x00"}, All: true,
	}
	want := stored{cache: "prices", filter: "ids", needs: 3, again: 2000, refs: []byte("k\x017k\x00t\x02a\x00*\x00")}
	assert.Equal(t, want, encode(p))
	assert.Equal(t, Row{Parcel: p}, want.decode())
}

func TestSplitKeepsEveryRefInBoundedRows(t *testing.T) {
	whole := courier.Parcel{All: true}
	for i := range 100 {
		whole.Keys, whole.Tags = append(whole.Keys, strconv.Itoa(i)), append(whole.Tags, strconv.Itoa(-i))
	}
	var joined courier.Parcel
	for _, row := range Split([]courier.Parcel{whole, {}}) {
		assert.LessOrEqual(t, len(row.Keys)+len(row.Tags), rowRefs)
		joined.Merge(row.Parcel)
	}
	assert.Equal(t, whole, joined)
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", "k", "k\x017", "k\x02a", "x\x00", "t\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "*\x00k\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, refs []byte) {
		row := stored{cache: "prices", refs: refs}.decode()
		require.Equal(t, row.Damaged, row.Unnamed)
		if !row.Damaged {
			assert.Equal(t, row, encode(row.Parcel).decode())
		}
	})
}
