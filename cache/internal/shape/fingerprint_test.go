package shape

import (
	"database/sql"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Stored entries carry the token, so it must not move between builds.
func TestFingerprintIsStable(t *testing.T) {
	assert.Equal(t, "6b7d830e810d", Fingerprint[product]())

	d := description{numbers: make(map[reflect.Type]int)}
	d.describe(reflect.TypeFor[struct {
		At time.Time
		Mu sync.Mutex
	}]())
	assert.Equal(t, `struct("At" false "" time.Time struct()"Mu" false "" sync.Mutex struct())`, string(d.text))
}

func TestFingerprintIgnoresTypeNames(t *testing.T) {
	type (
		cents  int64
		Common struct{ A, Z int }
		tree   struct {
			Base
			Price int64
			Kids  []*tree
		}
		category struct {
			Common
			Price cents
			Kids  []*category
		}
	)
	assert.Equal(t, Fingerprint[tree](), Fingerprint[category]())
}

func TestFingerprintTellsShapesApart(t *testing.T) {
	type (
		nested  []nested
		byField user // has none of its methods
	)
	tokens := []string{
		Fingerprint[int32](), Fingerprint[int64](), Fingerprint[time.Duration](), Fingerprint[*int64](),
		Fingerprint[[]int64](), Fingerprint[[2]int64](), Fingerprint[[3]int64](), Fingerprint[nested](),
		Fingerprint[map[string]int64](), Fingerprint[map[int]int64](), Fingerprint[any](),
		Fingerprint[time.Time](), Fingerprint[big.Int](), Fingerprint[big.Rat](), Fingerprint[netip.Addr](),
		Fingerprint[sql.Null[int]](), Fingerprint[sql.Null[string]](),
		Fingerprint[struct{ Base }](), Fingerprint[struct{ Base Base }](), Fingerprint[user](), Fingerprint[byField](),
	}
	for i, token := range tokens {
		assert.Equal(t, i, slices.Index(tokens, token))
	}
}

func TestFingerprintFollowsEveryChangeToAGeneratedField(t *testing.T) {
	changes := map[string]func([]reflect.StructField) []reflect.StructField{
		"rename": func(f []reflect.StructField) []reflect.StructField {
			f[0].Name, f[0].Anonymous = f[0].Name+"2", false
			return f
		},
		"retype": func(f []reflect.StructField) []reflect.StructField {
			f[0].Type, f[0].Anonymous = reflect.TypeFor[int16](), false
			return f
		},
		"retag":  func(f []reflect.StructField) []reflect.StructField { f[0].Tag = `json:"other"`; return f },
		"remove": func(f []reflect.StructField) []reflect.StructField { return f[1:] },
		"add": func(f []reflect.StructField) []reflect.StructField {
			return append(f, reflect.StructField{Name: "New", Type: reflect.TypeFor[int]()})
		},
	}
	of := func(fields []reflect.StructField) string {
		return fingerprint(reflect.SliceOf(reflect.StructOf(fields)))
	}
	for seed := range uint64(200) {
		fields := newGenerator(seed).fields(2)
		for name, change := range changes {
			require.NotEqual(t, of(fields), of(change(slices.Clone(fields))), "%s, seed %d", name, seed)
		}
	}
}
