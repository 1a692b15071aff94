package fault

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestErrorSaysWhetherTheCallTookAnything(t *testing.T) {
	lost := errors.New("the reply was lost")
	unknown := Classify(lost)
	unsent := Classify(batch.ErrNotSent)
	for name, c := range map[string]struct{ err, is, isNot error }{
		"a write without a reply":        {unknown, ErrOutcomeUnknown, ErrUnavailable},
		"a write that never left":        {unsent, ErrUnavailable, ErrOutcomeUnknown},
		"a read without a reply":         {TookNothing(unknown), ErrUnavailable, ErrOutcomeUnknown},
		"a second write that never left": {HalfDone(unsent), ErrOutcomeUnknown, ErrUnavailable},
		"a refusal after a change":       {HalfDone(&Refusal{Reason: ErrHeld}), ErrOutcomeUnknown, ErrUnavailable},
	} {
		assert.ErrorIs(t, c.err, c.is, name)
		assert.NotErrorIs(t, c.err, c.isNot, name)
	}
	assert.ErrorIs(t, TookNothing(unknown), lost)
	assert.NoError(t, HalfDone(nil))
}

func TestOnlyTheStoresOwnDeadlineBlamesRedis(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, Ended(ctx))
	cancel()
	assert.ErrorIs(t, Ended(ctx), context.Canceled)
	assert.NotErrorIs(t, Ended(ctx), ErrUnavailable)
	assert.ErrorIs(t, Ended(WithOwnDeadline(ctx)), ErrUnavailable)
}

func TestAScriptsCodeIsLeftOutOfTheText(t *testing.T) {
	client := redistest.Start(t, redistest.Mini).Client(t)
	for reply, want := range map[string]string{
		"STOCKLOST a shard is gone":      ErrLost.Error() + ": a shard is gone",
		"STOCKFORMAT the SKU is damaged": ErrUnreadable.Error() + ": the SKU is damaged",
	} {
		cause := client.Do(t.Context(), client.B().Eval().Script("return redis.error_reply(ARGV[1])").Numkeys(0).Arg(reply).Build()).Error()
		require.EqualError(t, Classify(cause), want)
		assert.ErrorIs(t, Classify(cause), cause)
	}
}
