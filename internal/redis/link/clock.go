package link

import (
	"sync/atomic"
	"time"
)

// clock follows Redis's clock on top of this process's monotonic one.
type clock struct {
	origin time.Time
	redis  atomic.Int64 // Redis time at origin, in Unix nanoseconds
}

func (c *clock) start() {
	c.origin = time.Now()
	c.redis.Store(c.origin.UnixNano())
}

func (c *clock) at(t time.Time) int64 {
	return (c.redis.Load() + int64(t.Sub(c.origin))) / int64(time.Millisecond)
}

// learn takes a reading that Redis made between sent and received. It moves
// the clock only as far as the reading demands, so a slow reply does no harm.
func (c *clock) learn(millis int64, sent, received time.Time) {
	least := millis*int64(time.Millisecond) - int64(received.Sub(c.origin))
	most := (millis+1)*int64(time.Millisecond) - int64(sent.Sub(c.origin))
	c.redis.Store(min(max(c.redis.Load(), least), most))
}
