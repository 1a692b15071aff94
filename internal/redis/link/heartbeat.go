package link

import (
	"context"
	_ "embed"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

//go:embed heartbeat.lua
var heartbeatSource string

var (
	heartbeatScript = command.NewScript(heartbeatSource)
	errNoEcho       = errors.New("a heartbeat did not come back")
)

// beat sends a heartbeat through every primary. The subscription is live if
// each one that Redis took comes back: a primary that we cannot reach says
// nothing about what we hear.
func (s *Subscriber) beat(ctx context.Context, sub *subscription) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, beatWithin)
	defer cancel()

	primaries := s.cfg.Pipeline.Primaries()
	calls := make([]pipeline.Call, len(primaries))
	texts := make([]string, len(primaries))
	sent := time.Now()
	for i, primary := range primaries {
		s.beats++
		texts[i] = strconv.FormatUint(s.beats, 10)
		calls[i] = primary.Probe(heartbeatScript.Call([]string{primary.Key}, s.private, texts[i]))
	}

	var failure error
	expected := map[string]bool{}
	for i, call := range calls {
		now, err := call.Wait(ctx).AsInt64()
		if command.Replied(err) && !command.NotServing(err) {
			return Deaf, err
		}
		if err != nil {
			failure = err
			continue
		}
		if len(expected) == 0 {
			s.clock.learn(now, sent, time.Now())
		}
		expected[texts[i]] = true
		if rand.IntN(len(expected)) == 0 {
			s.reached = primaries[i].Key
		}
	}
	if len(expected) == 0 {
		return Unreachable, failure
	}

	// The buffer comes first: a silent primary may have used up the round's time.
	for len(expected) > 0 {
		if len(sub.echoes) > 0 {
			delete(expected, <-sub.echoes)
			continue
		}
		select {
		case text := <-sub.echoes:
			delete(expected, text)
		case <-sub.ctx.Done():
			return Deaf, context.Cause(sub.ctx)
		case <-ctx.Done():
			return Deaf, errNoEcho
		}
	}
	return Live, nil
}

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
