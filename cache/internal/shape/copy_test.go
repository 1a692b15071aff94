package shape

import (
	"container/list"
	"context"
	"database/sql"
	"io"
	"log/slog"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unique"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedCopiesAreEqualAndSeparate(t *testing.T) {
	for seed := range uint64(2000) {
		g := newGenerator(seed)
		original := g.value(g.typ(3))
		want := dump(original)
		for _, copyOf := range []func(any) any{Copier[any](), Keeper[any]()} {
			copied := reflect.ValueOf(copyOf(original.Addr().Interface())).Elem()
			require.Equal(t, want, dump(copied), "seed %d", seed)
			wipe(copied)
			require.Equal(t, want, dump(original), "seed %d", seed)
		}
	}
}

func TestTypesWithNothingToCopyCostNothing(t *testing.T) {
	assert.Nil(t, Copier[struct {
		Name  string
		At    [2]time.Time
		Zone  *time.Location
		Addr  netip.Addr
		Note  sql.NullString
		Count atomic.Int64
	}]())
	assert.Nil(t, Keeper[time.Time]())
	assert.Nil(t, Detacher[struct {
		ID    [16]byte
		Owner *string
	}]())
}

func TestCopyKeepsIdentities(t *testing.T) {
	for _, original := range []any{
		io.EOF, time.Local, time.Now(), reflect.TypeFor[int](), unique.Make("tea"), netip.MustParseAddr("fe80::1%eth0"),
		make(chan int), new(sql.DB), slog.Default(), context.WithoutCancel(t.Context()),
	} {
		copied := Keeper[[]any]()([]any{original})
		same := copied[0] == original
		assert.True(t, same, "%T", original)
	}
	assert.Equal(t, "TEA", Copier[[]func(string) string]()([]func(string) string{strings.ToUpper})[0]("tea"))
}

type auction struct{ bids []int }

func (*auction) Close() error { return nil }

func TestCopyTakesNoValueForAResource(t *testing.T) {
	original := &auction{bids: []int{1}}
	Copier[*auction]()(original).bids[0]++
	assert.Equal(t, []int{1}, original.bids)
}

func TestCopyOfSynchronizedFields(t *testing.T) {
	type guarded struct {
		mu    sync.Mutex
		rw    sync.RWMutex
		count atomic.Int64
		price atomic.Pointer[big.Int]
		boxed atomic.Value
		index sync.Map
	}
	original := new(guarded)
	original.mu.Lock()
	original.rw.RLock()
	original.count.Store(4)
	original.price.Store(big.NewInt(450))
	original.boxed.Store([]int{1})
	original.index.Store("tea", []int{2})

	copied := Copier[*guarded]()(original)
	original.price.Load().SetInt64(1)
	original.boxed.Load().([]int)[0] = 0
	stored, _ := original.index.LoadAndDelete("tea")
	stored.([]int)[0] = 0

	assert.True(t, copied.mu.TryLock())
	assert.True(t, copied.rw.TryLock())
	assert.EqualValues(t, 4, copied.count.Load())
	assert.Equal(t, "450", copied.price.Load().String())
	assert.Equal(t, []int{1}, copied.boxed.Load())
	stored, _ = copied.index.Load("tea")
	assert.Equal(t, []int{2}, stored)
}

type node struct {
	Next     *node
	Children []any
	ByName   map[string]any
}

func TestCopyKeepsCycles(t *testing.T) {
	original := &node{Children: make([]any, 2), ByName: map[string]any{}}
	original.Next = original
	original.Children[0], original.Children[1] = original, original.Children
	original.ByName["all"] = original.ByName

	copied := Copier[*node]()(original)
	assert.NotSame(t, original, copied)
	assert.Same(t, copied, copied.Next)
	assert.Same(t, copied, copied.Children[0])
	assert.Same(t, &copied.Children[0], &copied.Children[1].([]any)[0])
	copied.ByName["new"] = 1
	assert.Len(t, copied.ByName["all"], 2)
	assert.Len(t, original.ByName, 1)
}

func TestCopyKeepsPointersIntoAValue(t *testing.T) {
	type ordered struct {
		last  *list.Element // leads to the list's sentinel before the list is met
		items *list.List
	}
	original := ordered{items: list.New()}
	original.items.PushBack("tea")
	original.last = original.items.PushBack("cake")

	copied := Copier[ordered]()(original)
	assert.Same(t, copied.last, copied.items.Back())
	assert.Nil(t, copied.last.Next())
	copied.items.Remove(copied.last)
	assert.Equal(t, "tea", copied.items.Back().Value)
	assert.Equal(t, 2, original.items.Len())
}

func TestAppendsToCopiesDoNotMeet(t *testing.T) {
	original := make([]int, 0, 4)
	first := append(Copier[[]int]()(original), 1)
	second := append(Copier[[]int]()(original), 2)
	assert.Equal(t, []int{1, 2}, []int{first[0], second[0]})
	assert.NotNil(t, Copier[[]int]()(original))
	assert.Nil(t, Copier[[]int]()(nil))
}

// MessageState and message have the form of generated protobuf code.
type (
	MessageState struct{ atomicMessageInfo *[]string }
	message      struct {
		state         MessageState
		sizeCache     int32
		unknownFields []byte
		Name          *string `json:"name,omitempty"`
	}
)

func newMessage() *message {
	return &message{state: MessageState{new([]string)}, sizeCache: 5, Name: new("tea")}
}

func TestCopySharesAMessagesDescription(t *testing.T) {
	original := newMessage()
	copied := Copier[*message]()(original)
	assert.Same(t, original.state.atomicMessageInfo, copied.state.atomicMessageInfo)
	assert.NotSame(t, original.Name, copied.Name)
}

func TestKeysAndKeptValuesOutliveTheCallersBuffer(t *testing.T) {
	type key struct {
		Name  string
		parts [2]string
		boxed any
		owner *string
	}
	owner := new("shop")
	keyOver := func(s string) key { return key{s, [2]string{s, s}, struct{ s string }{s}, owner} }
	buffer := []byte("tea")
	borrowed := unsafe.String(&buffer[0], len(buffer))

	text := Detacher[string]()(borrowed)
	detached := Detacher[key]()(keyOver(borrowed))
	kept := Keeper[map[string][]string]()(map[string][]string{borrowed: {borrowed}})
	copy(buffer, "rye")

	assert.Equal(t, "tea", text)
	assert.Contains(t, map[key]bool{keyOver("tea"): true}, detached)
	assert.Same(t, owner, detached.owner)
	assert.Equal(t, map[string][]string{"tea": {"tea"}}, kept)
}
