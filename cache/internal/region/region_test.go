package region

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type lossCounter struct{ losses int }

func (*lossCounter) Add(context.Context, ...string) error { return nil }
func (*lossCounter) Pending() bool                        { return false }
func (c *lossCounter) Lose()                              { c.losses++ }

// idleRegion has no goroutines, so what is posted stays in its lanes.
func idleRegion() (*region, *lossCounter) {
	filter := &lossCounter{}
	far := Far{Name: func() string { return "0=far" }, Filter: filter, Logger: slog.New(slog.DiscardHandler)}
	return &region{Far: far, all: "all", keys: newLane(2), clears: newLane(2)}, filter
}

func TestTooManyKeysBecomeAClearAndCostTheFilter(t *testing.T) {
	r, filter := idleRegion()
	r.post(&r.keys, "a", "b")
	r.post(&r.keys, "c")
	require.NoError(t, r.sendKeys(t.Context(), r.keys.waiting.take()))
	assert.Equal(t, []string{"all"}, r.clears.waiting.items)
	assert.Equal(t, 1, filter.losses)
	assert.True(t, r.owed())
}

func TestOnlyADebtThatIsSeenToStandStillIsTakenOver(t *testing.T) {
	r, filter := idleRegion()
	d := &debts{regions: &Regions{each: []*region{r}}}
	age := func() { d.others["other"] = sighting{debt: d.others["other"].debt, since: time.Now().Add(-DeadAfter)} }

	d.review(map[string]string{"other": "1"}, nil)
	age()
	d.review(map[string]string{"other": "2"}, nil)
	age()
	d.review(nil, errors.New("an outage"))
	d.review(map[string]string{"other": "2"}, nil)
	require.Zero(t, filter.losses)

	age()
	d.review(map[string]string{"other": "2"}, nil)
	d.review(map[string]string{"other": "2"}, nil)
	assert.Equal(t, 1, filter.losses)
}

func TestADebtCarriesTheLongestLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := idleRegion()
		far, _ := idleRegion()
		d := &debts{regions: &Regions{each: []*region{near, far}}}
		first := d.next()
		assert.NotEqual(t, first, d.next())

		far.fallBehind(time.Now().Add(-40*time.Second), &far.keys)
		near.post(&near.keys, "a")
		lag, closed := ReadDebt(d.next())
		assert.Equal(t, 40*time.Second, lag)
		assert.False(t, closed)
	})
}
