package budget

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTableAgreesWithABucketOfTokens(t *testing.T) {
	const interval, burst = 10, 4
	random, accounts := rand.New(rand.NewPCG(1, 2)), &table{Rule: Rule{Interval: interval, Depth: interval * burst}}
	now, tenths := time.Duration(0), time.Duration(interval*burst)
	for range 5000 {
		pause := time.Duration(random.IntN(4) * random.IntN(12))
		now, tenths = now+pause, min(tenths+pause, interval*burst)
		require.Equal(t, max(interval-tenths, 0), accounts.take(1, now))
		if tenths >= interval {
			tenths -= interval
		}
	}
}

func TestAFloodLeavesARefusedCallerInTheTable(t *testing.T) {
	accounts := &table{Rule: Rule{Interval: time.Hour, Depth: time.Hour}}
	require.Zero(t, accounts.take(1, 0))
	require.Positive(t, accounts.take(1, 0))
	for n := range uint64(100) { // all in the same set, and each owes more than the last
		require.Zero(t, accounts.take(1+(n+1)*sets, time.Duration(n+1)))
	}
	assert.Positive(t, accounts.take(1, time.Second))
}

func TestACallThatRedisRefusesIsGivenBack(t *testing.T) {
	accounts := &table{Rule: Rule{Interval: 10, Depth: 10}}
	require.Zero(t, accounts.take(1, 100))
	accounts.learn(1, verdict{refused: true, sent: 100, debt: 3})
	assert.Positive(t, accounts.take(1, 102))
	assert.Zero(t, accounts.take(1, 103))
}

func TestCallsThatOvertakeEachOtherGetTheWholeBurst(t *testing.T) {
	accounts := &table{Rule: Rule{Interval: time.Hour, Depth: 2 * time.Hour}}
	require.Zero(t, accounts.take(1, 101))
	assert.Zero(t, accounts.take(1, 100))
	assert.Positive(t, accounts.take(1, 100))

	require.Zero(t, accounts.take(2, 100))
	accounts.learn(2, verdict{sent: 102, debt: time.Hour})
	assert.Zero(t, accounts.take(2, 101))
}
