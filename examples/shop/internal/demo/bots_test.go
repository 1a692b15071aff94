package demo

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheGatesPromisesCanBreak(t *testing.T) {
	bot := &shopper{bot: true}
	bot.passed.Store(9)
	bot.units.Store(101)
	for _, promise := range compareRaids(&raid{}, &raid{shoppers: []*shopper{bot}, took: time.Second}).Promises {
		assert.False(t, promise.Kept, promise.Claim)
	}
}
