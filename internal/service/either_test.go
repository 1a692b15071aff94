package service_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/service"
)

func TestEitherEndsWithTheCauseOfWhicheverEndsFirst(t *testing.T) {
	type key struct{}
	cause := errors.New("cause")
	for ending, want := range []error{cause, cause, context.Canceled} {
		first, endFirst := context.WithCancelCause(context.WithValue(t.Context(), key{}, "value"))
		second, endSecond := context.WithCancelCause(t.Context())
		ctx, cancel := service.Either(first, second)
		assert.NoError(t, ctx.Err())
		assert.Equal(t, "value", ctx.Value(key{}))

		[]context.CancelCauseFunc{endFirst, endSecond, func(error) { cancel() }}[ending](cause)
		<-ctx.Done()
		assert.Equal(t, want, context.Cause(ctx))
	}
}
