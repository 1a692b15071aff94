package bloom

import (
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// verifyEvery is how often the copy in memory is checked against Redis.
	verifyEvery = 500 * time.Millisecond
	// verifyWithin keeps a long RedisTimeout from prolonging the use of an unchecked copy.
	verifyWithin = 2 * time.Second
)

var errNotListening = errors.New("the subscription is not live")

// follow keeps the copy in memory equal to the stored filter, or out of use.
func (f *Filter) follow() {
	ctx := f.svc.Closing
	trouble := service.Trouble{
		Logger: f.logger, Begins: "the stored filter cannot be read, so every answer is maybe", Ends: "the stored filter can be read again",
	}
	var overdue sighting // at the last regular check
	regular := time.NewTimer(verifyEvery)
	defer regular.Stop()
	for onTime := false; ; {
		var err error
		set := f.memory.serving.Load()
		switch {
		case set == nil:
			overdue, err = sighting{}, f.load(ctx)
		case onTime:
			overdue, err = f.verify(ctx, set, overdue)
		default: // so soon after a check, its messages may still be on their way
			_, err = f.verify(ctx, set, sighting{})
		}
		if !errors.Is(err, errNotListening) && !errors.Is(err, roll.ErrCalling) { // others log those
			trouble.Note(ctx, err)
		}
		f.warnIfFull(ctx)
		if onTime {
			regular.Reset(verifyEvery)
		}

		select {
		case <-f.memory.doubted:
			onTime = false
		case <-regular.C:
			onTime = true
		case <-ctx.Done():
			return
		}
	}
}

// sighting is the stored number of adds, as of a time or later.
type sighting struct {
	adds int64
	at   time.Time
}

// verify stops serving a copy that may lack keys, and returns the stored number of adds.
//
// A gap in the numbers shows a lost message, but only once a later one arrives. To notice
// that the last one was lost, verify compares with the number in Redis. That is often
// ahead just because a message is on its way, so it uses storedBefore, the number at the
// previous check: a message that has not come within a whole period counts as lost.
func (f *Filter) verify(ctx context.Context, set *bitset, storedBefore sighting) (sighting, error) {
	if !f.redis.Trusted(f.redis.keys.settings()) { // the roll is being called
		f.memory.distrust()
		return sighting{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, verifyWithin)
	defer cancel()
	heard, asked := f.memory.lastHeard(), time.Now()
	s, err := f.redis.status(ctx)
	if err == nil && !s.whole {
		f.logger.Warn("Redis has lost the filter, so every answer is maybe until a Rebuild")
	}
	replaced := !s.whole || s.current.id != set.generation
	missedMessage := heard < storedBefore.adds
	rolledBack := s.adds < heard
	switch {
	case err != nil || replaced || missedMessage || rolledBack:
		f.memory.distrust()
	case f.memory.lastHeard() >= s.adds:
		f.memory.vouch(asked)
	case !storedBefore.at.IsZero():
		f.memory.vouch(storedBefore.at)
	}
	return sighting{s.adds, asked}, err
}

// load downloads the generation in use, and serves it if nothing came between.
func (f *Filter) load(ctx context.Context) error {
	mark, listening := f.memory.beginLoad()
	if !listening {
		return errNotListening
	}
	asked := time.Now()
	s, err := f.redis.status(ctx)
	if err != nil || !s.whole {
		return err
	}
	set, keys := f.memory.receive(s), f.redis.keys
	for chunk := range s.current.chunks() {
		var reply []string
		// A Rebuild that begins or gives up changes the header, but not these chunks.
		err := f.redis.onLatest(func(h header) (err error) {
			if h.current != s.current {
				return nil
			}
			reply, err = f.redis.run(ctx, downloadScript, h, []string{keys.settings(), keys.chunk(s.current.bank, chunk)})
			return err
		})
		if err != nil || len(reply) != 1 || reply[0] == "" { // the next status tells what became of the filter
			return err
		}
		if len(reply[0]) != s.current.chunkSize(chunk) {
			return errDamaged
		}
		set.merge(chunk, []byte(reply[0]))
	}
	f.counters.downloads.Add(1)
	f.memory.vouch(asked)
	f.memory.serve(mark)
	return nil
}
