package token_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/token"
)

func TestTokensNeverRepeat(t *testing.T) {
	tokens := make([]string, 8000)
	var wg sync.WaitGroup
	for share := range slices.Chunk(tokens, 1000) {
		wg.Go(func() {
			for i := range share {
				share[i] = token.New()
			}
		})
	}
	wg.Wait()
	slices.Sort(tokens)
	assert.Len(t, slices.Compact(tokens), 8000)
}

func TestTokensAreLettersAndDigits(t *testing.T) {
	assert.Regexp(t, `^[A-Za-z0-9]{17,29}$`, token.New())
	assert.Regexp(t, `^v1 [A-Za-z0-9]{17,29}$`, string(token.Append([]byte("v1 "))))
}
