package basis

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var sample = Basis{{Cache: "cache:a:", Log: "x.1", Position: 300, Names: []string{"", "7 \n"}}, {Cache: "cache:b:", Log: "y"}}

// Instances of different releases share one Redis, so this text must not change.
const sampleText = "\x08cache:a:\x03x.1\xac\x02\x02\x00\x037 \n\x08cache:b:\x01y\x00\x00"

func TestFormat(t *testing.T) {
	assert.Equal(t, sampleText, sample.Encode())
	assert.Equal(t, sample, Decode(sampleText))
	assert.Nil(t, Decode(""))
	assert.False(t, Decode(sampleText[:len(sampleText)-1]).Provable())
	assert.Equal(t, uint64(0xd24ec4f1a98c), Hash("a"))
}

func FuzzDecode(f *testing.F) {
	f.Add(sampleText)
	f.Add("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Fuzz(func(t *testing.T, text string) {
		b := Decode(text)
		require.Equal(t, b, Decode(b.Encode()))
	})
}

func TestBuilderKeepsTheEarliestPosition(t *testing.T) {
	var b Builder
	b.Add(Group{"c", "log", 7, []string{"b"}}, Group{"c", "log", 3, []string{"a", "b"}}, Group{"c", "other", 9, []string{"a"}})
	assert.Equal(t, Basis{{"c", "log", 3, []string{"a", "b"}}, {"c", "other", 9, []string{"a"}}}, b.Basis())
}

func TestBuilderWidensItsLargestGroupAtALimit(t *testing.T) {
	for padding, fitting := range map[int]int{0: MaxNames - 1, 1020: 63} {
		var b Builder
		small := Group{"small", "log", 1, []string{"one"}}
		add := func(i int) {
			b.Add(Group{"large", "log", 1, []string{strings.Repeat("x", padding) + strconv.Itoa(1000+i)}})
		}
		b.Add(small)
		for i := range fitting {
			add(i)
		}
		require.Len(t, b.Basis()[1].Names, fitting)
		add(fitting)
		add(0)
		assert.Equal(t, Basis{small, {"large", "log", 1, nil}}, b.Basis())
	}
}

func TestTooManyCachesCannotBeProved(t *testing.T) {
	var b Builder
	for i := range maxGroups + 1 {
		require.True(t, b.Basis().Provable())
		b.Add(Group{strconv.Itoa(i), "log", 1, []string{"key"}})
	}
	assert.False(t, b.Basis().Provable())
}
