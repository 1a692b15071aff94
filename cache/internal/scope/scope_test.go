package scope

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEndedScopeGivesWayToItsParent(t *testing.T) {
	ctx, outer := Enter(t.Context(), "A", []string{"1"}, true)
	ctx, inner := Enter(ctx, "B", []string{"2"}, false)
	assert.Same(t, inner, Of(ctx))
	assert.Nil(t, Of(Outside(ctx)))
	assert.True(t, inner.HoldsSlot("A"))
	assert.False(t, inner.HoldsSlot("B"))

	inner.End()
	Of(ctx).Degrade()
	assert.True(t, outer.Degraded())
	assert.False(t, inner.Degraded())
	outer.End()
	assert.Nil(t, Of(ctx))
}

func TestOnlyALoneLoadCannotReadItsOwnKey(t *testing.T) {
	_, lone := Enter(t.Context(), "A", []string{"1"}, true)
	defer lone.End()
	_, err := lone.Leases("A", "1")
	assert.ErrorIs(t, err, errSelfLoad)
	assert.False(t, lone.MayDeadlock())

	_, batch := Enter(t.Context(), "A", []string{"1", "2"}, true)
	defer batch.End()
	leased, err := batch.Leases("A", "1")
	require.NoError(t, err)
	assert.True(t, leased)
	assert.True(t, batch.MayDeadlock())
}
