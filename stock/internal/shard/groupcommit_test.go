package shard

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/stock/internal/record"
)

// crowd returns a shard, and a batch in which each of n buyers wants one cake.
func crowd(n int) (*Shard, []*OrderCall) {
	sh := &Shard{Config: &Config{}, Set: &Set{}, Keys: record.NewKeys("shop", "7")}
	calls := make([]*OrderCall, n)
	for i := range calls {
		calls[i] = &OrderCall{
			Key:   sh.Keys.Order(record.OrderName(record.Digits(i), "order")),
			Shape: Shape{Text: "cake:1 -"},
			Lines: []record.Line{{SKU: "cake", Units: 1}},
		}
	}
	return sh, calls
}

func TestBatchSendsWhatItsCallsShareOnce(t *testing.T) {
	sh, calls := crowd(BatchWeight)
	one, all := sh.placeScript(calls, groupByShape(calls[:1])), sh.placeScript(calls, groupByShape(calls))
	assert.Len(t, all.Args, len(one.Args))
	assert.Len(t, all.Keys, len(one.Keys)+len(calls)-1, "each further order adds only its own key")
}

func BenchmarkEncode(b *testing.B) {
	sh, calls := crowd(64)
	b.ReportAllocs()
	for b.Loop() {
		sh.placeScript(calls, groupByShape(calls))
	}
}
