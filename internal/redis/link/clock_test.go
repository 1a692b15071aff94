package link

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestClockFollowsRedis(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		var c clock
		c.start()
		at := func(millis int) time.Time { return c.origin.Add(time.Duration(millis) * time.Millisecond) }
		redis := func(millis int) int64 { return at(millis).Add(skew).UnixMilli() }
		assert.Equal(t, at(5).UnixMilli(), c.at(at(5)), "until the first reading, it is our own clock")

		c.learn(redis(500), at(100), at(900))
		assert.InDelta(t, redis(1000), c.at(at(1000)), 401)
		c.learn(redis(1001), at(1000), at(1002))
		assert.InDelta(t, redis(2000), c.at(at(2000)), 2)

		good := c.at(at(5000))
		c.learn(redis(2010), at(2000), at(2900))
		assert.Equal(t, good, c.at(at(5000)), "a slow reply does not spoil it")
	}
}
