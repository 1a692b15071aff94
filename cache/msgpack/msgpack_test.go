package msgpack_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/msgpack"
)

type product struct {
	Name  string `msgpack:"n"`
	Tags  map[string]int
	Until time.Time
}

func TestValuesComeBack(t *testing.T) {
	var codec msgpack.Codec[*product]
	until := time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC).Local()
	for _, value := range []*product{nil, {Name: "tea \xff", Tags: map[string]int{"green": 1}, Until: until}} {
		data, err := codec.Marshal(value)
		require.NoError(t, err)
		got, err := codec.Unmarshal(data)
		require.NoError(t, err)
		assert.Equal(t, value, got)
	}
}

func TestFormatIsPinned(t *testing.T) {
	var codec msgpack.Codec[struct {
		Name string `msgpack:"n"`
	}]
	assert.Equal(t, "msgpack", codec.Name())
	value, err := codec.Unmarshal([]byte("\x81\xa1n\xa3tea"))
	require.NoError(t, err)
	assert.Equal(t, "tea", value.Name)
	data, err := codec.Marshal(value)
	require.NoError(t, err)
	assert.Equal(t, "\x81\xa1n\xa3tea", string(data))
}

func TestFailures(t *testing.T) {
	_, err := msgpack.Codec[product]{}.Unmarshal([]byte("\x81\xa1n\xa3t"))
	assert.Error(t, err)
	_, err = msgpack.Codec[chan int]{}.Marshal(make(chan int))
	assert.Error(t, err)
}
