package rest

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errDown = errors.New("down")

// rig is a Breaker with a clock that the test moves.
type rig struct {
	*Breaker
	now time.Time
}

func newRig() *rig {
	r := &rig{now: time.Unix(1, 0)}
	r.Breaker = New(func() time.Time { return r.now })
	return r
}

// fail offers a failing load each millisecond, and returns how many were let through.
func (r *rig) fail(reads int, ids func(i int) []string) (loads int) {
	for i := range reads {
		r.now = r.now.Add(time.Millisecond)
		if r.Admit(ids(i)) == nil {
			r.Failed(ids(i), errDown)
			r.Confirm()
			loads++
		}
	}
	return loads
}

func among(keys int) func(int) []string {
	return func(i int) []string { return []string{strconv.Itoa(i % keys)} }
}

func TestOutageCostsFewLoadsAndEndsQuickly(t *testing.T) {
	for _, keys := range []int{1, 100, 100_000} {
		r := newRig()
		assert.Less(t, r.fail(10_000, among(keys)), 70)
		assert.Equal(t, keys > 1, r.Resting())

		r.now = r.now.Add(maxPause)
		require.NoError(t, r.Admit([]string{"0"}))
		r.Succeeded([]string{"0"})
		for i := range 100 {
			require.NoError(t, r.Admit(among(keys)(i)))
		}
	}
}

func TestBadKeysLeaveRoomForAHealthyOne(t *testing.T) {
	for name, ids := range map[string]func(int) []string{
		"one":                  among(1),
		"a crowd":              among(30),
		"one in every batch":   func(i int) []string { return []string{"bad", strconv.Itoa(i)} },
		"in the same batch":    func(int) []string { return []string{"bad", "healthy"} },
		"always with this one": func(i int) []string { return []string{"bad", "healthy", strconv.Itoa(i)} },
	} {
		r := newRig()
		assert.Less(t, r.fail(10_000, ids), 70, name)
		assert.NoError(t, r.Admit([]string{"healthy"}), name)
	}
}

func TestBadKeyRestsAmongHealthyLoads(t *testing.T) {
	r := newRig()
	loads := 0
	for range 1000 {
		loads += r.fail(1, among(1))
		r.Succeeded([]string{"healthy"})
	}
	assert.Less(t, loads, 12)

	r.now = r.now.Add(forgetAfter + time.Second)
	assert.False(t, r.Suspects([]string{"0"}))
}

func TestFailuresAreBounded(t *testing.T) {
	r := newRig()
	for i := range 2 * maxRemembered {
		r.Failed([]string{strconv.Itoa(i)}, errDown)
	}
	assert.LessOrEqual(t, len(r.failed), maxRemembered)
}

func TestSourceWithNoGoodKeyRestsLater(t *testing.T) {
	r := newRig()
	for i := range blindFailures {
		require.False(t, r.Resting())
		r.Failed([]string{strconv.Itoa(i)}, errDown)
		r.Presume()
	}
	assert.True(t, r.Resting())
}
