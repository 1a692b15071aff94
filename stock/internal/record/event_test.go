package record

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/fault"
)

const pinnedHead = "v1 abc 4 1 2 1800000000000001 1800000000000 "

// Databases keep records for good, so these may be added to but never changed.
var pinnedRecords = []struct {
	tail    string
	kind    Kind
	request string
	change  Level
}{
	{"a+cake created 9 1800000000000001 1 open 2 0 0 0 0 9:2:0:0:0", KindCreated, "", Level{9, 0, 0}},
	{"a+cake counted -3 7 c%3A1 5 2 open 0 0 0 0 0 10:0:0:0:0 pause=0", KindCounted, "c:1", Level{-3, 0, 0}},
	{"a+cake adjusted -3 a%3A1", KindAdjusted, "a:1", Level{-3, 0, 0}},
	{"a+cake defined 1800000000000001 2 closed 2 0 1800000000000 0 0 9:2:0:0:0", KindRules, "", Level{}},
	{"a+cake deleted 9 0 2", KindDeleted, "", Level{-7, 0, -2}},
	{"a+cake repaired 1 0 -1", KindRepaired, "", Level{}},
	{"ada:1 sold L = - D 1800000000000001 0 1800086400000 L a+cake:2 -", KindSold, "", Level{-2, 0, 2}},
	{"ada:1 held + = - H 1800000000000001 1800000900000 0 + a+cake:2 -", KindHeld, "", Level{-2, 2, 0}},
	{"ada:1 extended - - - H 1800000000000001 1800001900000 0 + a+cake:2 -", KindExtended, "", Level{}},
	{"ada:1 confirmed + = - S 1800000000000001 1800000900000 1800086400000 + a+cake:2 -", KindConfirmed, "", Level{0, -2, 2}},
	{"ada:1 cancelled + = - C 1800000000000001 1800000900000 1800086400000 + a+cake:2 -", KindCancelled, "", Level{2, -2, 0}},
	{"ada:1 cancelled - - - C 1800000000000001 0 1800086400000 - - -", KindBarred, "", Level{}},
	{"ada:1 undone L a+cake:1 - C 1800000000000001 0 1800086400000 L a+cake:2 a+cake:1", KindCancelled, "", Level{1, 0, -1}},
	{"ada:1 undone - = - C 1800000000000001 0 1800086400000 L a+cake:2 -", KindCancelled, "", Level{}},
	{"ada:1 expired + = - X 1800000000000001 1800000900000 1800086400000 + a+cake:2 -", KindExpired, "", Level{2, -2, 0}},
	{"ada:1 returned L a+cake:1 r1 D 1800000000000001 0 1800086400000 L a+cake:2 a+cake:1", KindReturned, "r1", Level{}},
	{"ada:1 restocked L a+cake:1 r1 D 1800000000000001 0 1800086400000 L a+cake:2 a+cake:1", KindReturned, "r1", Level{1, 0, -1}},
}

func TestStoredRecordsKeepTheirMeaning(t *testing.T) {
	for _, pinned := range pinnedRecords {
		e, err := ParseEntry(pinnedHead + pinned.tail)
		require.NoError(t, err, pinned.tail)
		assert.Equal(t, "abc-2-1800000000000001", e.ID)
		assert.Equal(t, time.UnixMilli(1800000000000), e.At)
		assert.Equal(t, pinned.kind, e.Kind, pinned.tail)
		assert.Equal(t, pinned.request, e.RequestID, pinned.tail)
		var changes []Change
		if pinned.change != (Level{}) {
			changes = []Change{{"a cake", pinned.change}}
		}
		assert.Equal(t, changes, e.Changes, pinned.tail)
	}
}

// A record comes back from a database, which may have cut or damaged it.
func FuzzParseEntry(f *testing.F) {
	for _, pinned := range pinnedRecords {
		f.Add(pinnedHead + pinned.tail)
		f.Add(pinnedHead + pinned.tail[:len(pinned.tail)/2])
	}
	f.Fuzz(func(t *testing.T, raw string) {
		e, err := ParseEntry(raw)
		if err != nil {
			require.ErrorIs(t, err, fault.ErrUnreadable)
			return
		}
		require.NotEmpty(t, e.Kind)
		require.True(t, e.Shard >= 0 && e.Shard < e.Store.Shards)
	})
}

func BenchmarkUnpack(b *testing.B) {
	store := Identity{ID: "abc", Shards: 1, Journal: true}
	text := "64 1800000000000\nada:0 sold L = - D 1800000000000001 0 1800086400000 L cake:2 -\n" + strings.Repeat("ada:1\n", 63)
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := Unpack(nil, store, 0, "1800000000000001", text); err != nil {
			b.Fatal(err)
		}
	}
}
