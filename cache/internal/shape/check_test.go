package shape

import (
	"database/sql"
	"encoding/json"
	"io"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// recode encodes what from points to with the real codec, and decodes it into to.
func recode(c codec, from, to any) error {
	marshal, unmarshal := json.Marshal, json.Unmarshal
	if c == msgpackCodec {
		marshal, unmarshal = msgpack.Marshal, msgpack.Unmarshal
	}
	data, err := marshal(from)
	if err != nil {
		return err
	}
	return unmarshal(data, to)
}

func TestCheckAgreesWithTheCodecsOnGeneratedValues(t *testing.T) {
	for _, c := range []codec{jsonCodec, msgpackCodec} {
		outcomes := make(map[bool]int)
		for seed := range uint64(4000) {
			g := newGenerator(seed)
			typ := g.typ(1 + g.IntN(3))
			check := checker(c, typ)
			for range 4 {
				value := g.value(typ)
				roundTrip := roundTripper(func() (reflect.Value, error) {
					decoded := reflect.New(typ)
					return decoded.Elem(), recode(c, value.Addr().Interface(), decoded.Interface())
				})
				decoded, err := roundTrip.guarded()
				want := err != nil || dump(decoded) != dump(value)
				changed := false
				if check != nil {
					_, changed = check(value, roundTrip)
				}
				require.Equal(t, want, changed, "%s, seed %d: %s\n%s\n%v", c, seed, typ, dump(value), err)
				outcomes[changed]++
			}
		}
		assert.Greater(t, min(outcomes[true], outcomes[false]), 2000)
	}
}

const kept = "(kept)"

// verdict returns the field that the codec changes, or kept.
func verdict[T any](c codec, value T) string {
	check := Checker[T](string(c))
	if check == nil {
		return kept
	}
	field, changed := check(value, func() (decoded T, err error) {
		err = recode(c, &value, &decoded)
		return decoded, err
	})
	if !changed {
		return kept
	}
	return field
}

// expect checks the verdict of JSON first, and of msgpack second.
func expect[T any](t *testing.T, value T, first, second string) {
	t.Helper()
	assert.Equal(t, first, verdict(jsonCodec, value), "json")
	assert.Equal(t, second, verdict(msgpackCodec, value), "msgpack")
}

type money struct{ cents int }

// A decimal drops trailing zeros when it is printed.
type decimal struct {
	digits *big.Int
	scale  int64
}

func (d decimal) rat() *big.Rat {
	return new(big.Rat).SetFrac(d.digits, new(big.Int).Exp(big.NewInt(10), big.NewInt(d.scale), nil))
}
func (d decimal) String() string               { return d.rat().RatString() }
func (d decimal) Cmp(other decimal) int        { return d.rat().Cmp(other.rat()) }
func (d decimal) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
func (d *decimal) UnmarshalText(text []byte) error {
	d.digits = new(big.Int)
	return d.digits.UnmarshalText(text)
}

// A user stores, prints and compares only its ID.
type user struct {
	id   int
	name string
}

func (u user) String() string               { return strconv.Itoa(u.id) }
func (u user) Equal(other user) bool        { return u.id == other.id }
func (u user) MarshalText() ([]byte, error) { return []byte(u.String()), nil }
func (u *user) UnmarshalText(text []byte) (err error) {
	u.id, err = strconv.Atoi(string(text))
	return err
}

func TestCheckNamesWhatIsLost(t *testing.T) {
	type Other struct{ A int }
	expect(t, struct{ Price money }{money{450}}, "Price.cents", "Price.cents")
	expect(t, map[string][]money{"secret": {{}, {450}}}, "[][].cents", "[][].cents")
	expect(t, struct {
		Cost int `json:"-"`
	}{1}, "Cost", kept)
	expect(t, struct {
		Base
		Other
	}{Base{A: 1}, Other{A: 2}}, "Base.A", kept)
	expect(t, struct{ Stock map[string]int }{map[string]int{"caf\xe9": 1}}, "Stock[key]", kept)
	expect(t, struct{ Extra any }{1}, "Extra", "Extra")
	expect(t, struct{ Limit **int }{new(*int)}, "Limit", "Limit")
	expect(t, struct{ Err error }{io.EOF}, "Err", "Err")
	expect(t, struct{ Spec json.RawMessage }{[]byte(`{"a": 1}`)}, "Spec", kept)
	expect(t, struct{ Owner user }{user{1, "Ann"}}, "Owner.name", "Owner.name")
	expect(t, struct{ Born time.Time }{time.Date(1890, 1, 1, 0, 0, 0, 0, time.FixedZone("", 1172))}, "Born", kept)
	expect(t, &message{unknownFields: []byte{1}}, "unknownFields", "unknownFields")
	expect(t, struct {
		Total  *big.Int
		Rating float64
	}{big.NewInt(1), math.NaN()}, "Rating", kept)
	expect(t, struct{ cost decimal }{decimal{big.NewInt(1), 0}}, "cost.digits", "cost.digits")
	expect(t, struct{ OnSale func() }{}, "OnSale", "OnSale")
}

func TestCheckPassesEqualValuesWithOtherInsides(t *testing.T) {
	type date struct{ time.Time }
	expect(t, date{time.Now()}, kept, kept)
	expect(t, decimal{big.NewInt(4500), 2}, kept, kept)
	expect(t, new(big.Int).Sub(big.NewInt(5), big.NewInt(5)), kept, kept)
	expect(t, new(big.Rat), kept, kept)
	expect(t, sql.NullString{String: "tea", Valid: true}, kept, kept)
	expect(t, newMessage(), kept, kept)
}

func TestCheckFindsACycleWithoutEncodingIt(t *testing.T) {
	ring, list, index := new(node), &node{Children: make([]any, 1)}, &node{ByName: map[string]any{}}
	ring.Next, list.Children[0], index.ByName["all"] = ring, list.Children, index.ByName
	for prefix, value := range map[string]*node{"Next.Next": ring, "Children[][]": list, "ByName[][]": index} {
		assert.Contains(t, verdict(msgpackCodec, value), prefix)
		assert.Less(t, len(verdict(jsonCodec, value)), 100)
	}
	expect(t, &node{Next: new(node)}, kept, kept)
}

func TestOrdinaryValuesNeedNoRoundTrip(t *testing.T) {
	assert.Nil(t, Checker[product]("msgpack"))
	assert.Nil(t, Checker[map[int][]*Base]("json"))
	assert.Nil(t, Checker[string]("raw"))

	type row struct {
		product
		ID2     int64 `json:"id2,string"`
		Updated time.Time
		Note    *string `json:"note,omitempty"`
		Extra   any
		loaded  bool
	}
	_, changed := Checker[row]("json")(row{product: newProduct(), Updated: time.Now(), loaded: false}, func() (row, error) {
		t.Error("the value was encoded")
		return row{}, nil
	})
	assert.False(t, changed)
}
