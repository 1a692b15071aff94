package transfer

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// viewOf returns a SKU of which each shard has so many units on sale.
func viewOf(available ...int64) *View {
	v, set := &View{SKU: "tv"}, &shard.Set{Identity: record.Identity{Shards: len(available)}}
	for i, units := range available {
		share := record.Share{Available: units, Definition: record.Definition{Generation: 1, Phase: record.PhaseOpen}}
		set.All = append(set.All, &shard.Shard{Set: set, Index: i})
		v.Balances = append(v.Balances, NewBalance(set.All[i], shard.Answer{Share: share}))
	}
	return v
}

func TestRichestDonorGivesAtLeastHalf(t *testing.T) {
	v := viewOf(0, 4, 10)
	p := newPlan(v)
	p.want(v.Balances[0], 1, 7)
	assert.Equal(t, []move{{from: v.Balances[2], to: v.Balances[0], units: 5, age: 7}}, p.moves())
}

func TestNothingMovesForADemandThatCannotBeMet(t *testing.T) {
	v := viewOf(0, 4, 10)
	p := newPlan(v)
	p.want(v.Balances[0], 15, 7)
	assert.Empty(t, p.moves())
}

func TestRunningTotalsShowWhichStepIsMissing(t *testing.T) {
	v := viewOf(0, 0)
	from, to := v.Balances[0], v.Balances[1]
	from.transfers["to "+to.peer] = 5
	to.transfers["from "+from.peer] = 2
	units, credits := v.inbound(to)
	assert.EqualValues(t, 3, units)
	assert.Equal(t, []string{"credit 1 0 0:0 5"}, credits)
	assert.Empty(t, v.forgotten())

	to.transfers["from "+from.peer] = 6
	_, credits = v.inbound(to)
	assert.Empty(t, credits)
	assert.Equal(t, []move{{from: from, to: to, age: noClaim}}, v.forgotten())
}
