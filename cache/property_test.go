package cache_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/msgpack"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// maker generates types and values. Two with one seed make equal values that share nothing.
type maker struct{ *rand.Rand }

func newMaker(seed int) maker { return maker{rand.New(rand.NewPCG(13, uint64(seed)))} }

func pick[T any](m maker, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m maker) typeOf(depth int) reflect.Type {
	if depth == 0 {
		return reflect.TypeOf(pick[any](m, 0, uint8(0), int64(0), "", 0.0, false))
	}
	inner := m.typeOf(m.IntN(depth))
	switch m.IntN(5) {
	case 0:
		return reflect.SliceOf(inner)
	case 1:
		return reflect.MapOf(m.typeOf(0), inner)
	case 2:
		return reflect.PointerTo(inner)
	case 3:
		return reflect.ArrayOf(2, inner)
	}
	tag := pick[reflect.StructTag](m, "", `json:"-" msgpack:"-"`, `json:",omitempty"`, `json:"B"`)
	return reflect.StructOf([]reflect.StructField{{Name: "A", Type: inner, Tag: tag}, {Name: "B", Type: m.typeOf(depth - 1)}})
}

// fill sets a value at random. It leaves no slice or map empty, since a codec may turn that into nil.
func (m maker) fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(m.IntN(2) == 0)
	case reflect.Int, reflect.Int64:
		v.SetInt(pick[int64](m, 0, -1, 450, 1<<53+1))
	case reflect.Uint8:
		v.SetUint(m.Uint64N(256))
	case reflect.Float64:
		v.SetFloat(pick(m, 0, 0.1, 1e300))
	case reflect.String:
		v.SetString(pick(m, "", "rye", "rye", "<ü>", "rye", "\xff"))
	case reflect.Interface:
		held := reflect.New(m.typeOf(m.IntN(4))).Elem()
		m.fill(held)
		v.Set(held)
	case reflect.Pointer:
		if m.IntN(4) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			m.fill(v.Elem())
		}
	case reflect.Map:
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		m.fill(key)
		m.fill(element)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, element)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		m.fill(v.Index(0))
		m.fill(v.Index(1))
	case reflect.Struct:
		for _, field := range v.Fields() {
			m.fill(field)
		}
	}
}

// wipe zeroes all the memory that can be reached from a value.
func wipe(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		wipe(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, element := range v.Seq2() {
			wipe(element)
		}
		if v.Kind() == reflect.Map {
			v.Clear()
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			wipe(field)
		}
	}
	if v.CanSet() {
		v.SetZero()
	}
}

// everyReadIsTheSources reads generated values on two instances, and wipes each result.
func everyReadIsTheSources[V any](t *testing.T, client rueidis.Client) (memoryOnly, redisHits int64) {
	made := func(seed int) (value V) {
		newMaker(seed).fill(reflect.ValueOf(&value).Elem())
		return value
	}
	for _, codec := range []cache.Codec[V]{nil, msgpack.Codec[V]{}} {
		cfg := cache.Config[int, V]{
			Name: redistest.Name(t), Codec: codec, Logger: slog.New(slog.DiscardHandler),
			Load: func(_ context.Context, seed int) (V, error) { return made(seed), nil },
		}
		a, b := inputLoader(t, client, cfg), inputLoader(t, client, cfg)
		for seed := range 100 {
			for i, get := range []func(context.Context, int) (V, error){a.Get, b.Get, a.Get, b.Get, a.Strict().Get, b.Strict().Get} {
				got, err := get(t.Context(), seed)
				require.NoError(t, err)
				require.Equal(t, made(seed), got, "codec %T, seed %d, read %d", codec, seed, i)
				wipe(reflect.ValueOf(&got))
			}
		}
		require.LessOrEqual(t, a.Stats().Loads+b.Stats().Loads, int64(200))
		memoryOnly, redisHits = memoryOnly+b.Stats().Loads, redisHits+100-b.Stats().Loads
	}
	return memoryOnly, redisHits
}

func TestInstancesAgreeAndResultsAreApart(t *testing.T) {
	t.Parallel()
	type variant struct {
		Name  string
		Cents *int64
		Sizes map[int][]float64
	}
	_, client := inputMini(t)
	for _, run := range []func(*testing.T, rueidis.Client) (int64, int64){
		everyReadIsTheSources[any], // holds the generated types
		everyReadIsTheSources[[]*variant],
		everyReadIsTheSources[map[string]**bool],
	} {
		memoryOnly, redisHits := run(t, client)
		require.Positive(t, memoryOnly)
		require.Positive(t, redisHits)
	}
}
