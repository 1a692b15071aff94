package fetch

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/internal/errs"
)

func TestLastingFailureEndsABatch(t *testing.T) {
	for failure, wantCalls := range map[error]int{
		cacheerr.ErrOverloaded:                                   1,
		context.DeadlineExceeded:                                 2,
		errors.New("one bad row"):                                3,
		errs.Wrap(cacheerr.ErrResting, context.DeadlineExceeded): 3,
	} {
		requests := make([]Request, 2*ChunkKeys+1)
		calls := 0
		inChunks(requests, true, 1, func(chunk []Request) {
			calls++
			for i := range chunk {
				chunk[i].Outcome = &flight.Outcome{Err: failure}
			}
		})
		assert.Equal(t, wantCalls, calls)
		assert.ErrorIs(t, requests[2*ChunkKeys].Outcome.Err, failure)
	}
}
