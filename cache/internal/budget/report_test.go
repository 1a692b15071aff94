package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// asking returns an instance with ten loads that wait, which last saw four instances share eight permits.
func asking() *reporter {
	r := &reporter{Budget: &Budget{limit: 8, instances: 1}}
	r.accept(report{}, verdict{instances: 4, joined: true}, time.Now())
	for range 10 {
		r.Ask()
	}
	return r
}

func TestFirstInstanceBackLeavesRoomForTheOthers(t *testing.T) {
	r := asking()
	r.accept(report{}, verdict{allowed: 8, instances: 1, joined: true}, time.Now())
	assert.Equal(t, 2, r.running)

	r.wary = time.Time{}
	r.accept(report{}, verdict{allowed: 8, instances: 1}, time.Now())
	assert.Equal(t, 8, r.running)
}

func TestPermitsThatHaveLapsedAreNotUsed(t *testing.T) {
	r := asking()
	r.accept(report{}, verdict{allowed: 8, instances: 4}, time.Now().Add(-lease))
	assert.Zero(t, r.running)
}

func TestOneQuickFailureTakesNoShare(t *testing.T) {
	r := asking()
	r.fail(time.Now().Add(time.Minute))
	assert.Zero(t, r.running)

	r.failing = time.Now().Add(-aloneAfter)
	r.fail(time.Now())
	assert.Equal(t, 2, r.running)
}
