package engine

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/lease"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// turnTTL is how long a dead follower keeps the others waiting, and turnPoll is how often they ask.
	turnTTL, turnPoll = 4500 * time.Millisecond, 250 * time.Millisecond
	// soundAfter is how long an attempt must last for its failure to count as a new one.
	soundAfter = QueryTimeout + time.Second
)

var errOthersTurn = errors.New("another follower is working")

// keepTrying runs one attempt after another until ctx ends.
func (f *Follower) keepTrying(ctx context.Context) {
	var (
		lost     error
		logged   string
		failures int
	)
	for pause := time.Duration(0); service.Sleep(ctx, pause); {
		began := time.Now()
		err := f.takeTurn(ctx, lost)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errOthersTurn) {
			f.counts.behindSince(time.Time{})
			f.forgetProblems() // they are for the one that works to report
			lost, pause = nil, turnPoll
			continue
		}
		if time.Since(began) > soundAfter {
			failures, logged = 0, ""
		}
		failures++
		lost, pause = nil, service.Backoff(failures)
		f.counts.interruptions.Add(1)
		f.counts.fallBehind()
		switch {
		case errors.Is(err, ErrLost):
			lost = err
		case errors.Is(err, follow.ErrSetup):
			f.note(nil, err)
		case err.Error() != logged:
			logged = err.Error()
			f.logger.Warn("interrupted; will resume from the saved position", "error", err, service.StackOf(err))
		}
	}
}

// takeTurn makes an attempt unless another follower is at work. The lease only saves effort, since
// two at once do no harm. So a Redis that is too full to grant it does not stop the invalidations.
func (f *Follower) takeTurn(ctx context.Context, lost error) error {
	key := lease.Key{Name: f.Bookmark.Key + ":turn:" + Digest(f.db.Address()), TTL: turnTTL, Run: f.run}
	turn, err := key.Take(ctx)
	if _, refused := rueidis.IsRedisErr(err); refused && !command.NotServing(err) {
		return f.attempt(ctx, lost)
	}
	switch {
	case err != nil:
		return err
	case turn == nil:
		return errOthersTurn
	}
	defer turn.Release()
	err = f.attempt(turn, lost)
	if turn.Err() != nil {
		return context.Cause(turn)
	}
	return err
}

func (f *Follower) run(ctx context.Context, c command.Command) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, min(f.cfg.RedisTimeout, turnTTL/2))
	defer cancel()
	return command.Send(ctx, f.Bookmark.Client, c)[0].AsInt64()
}

// attempt follows the stream until something fails.
func (f *Follower) attempt(ctx context.Context, lost error) error {
	defer f.counts.stopped()
	f.counts.fallBehind()
	if err := f.Bookmark.loadUnlisted(ctx, f.Tables); err != nil {
		return err
	}
	changes, waiting := make(chan Change, 32), newDelayLine()
	feed := &Feed{Tables: f.Tables, Bookmark: f.Bookmark, Lost: lost, Changes: changes, follower: f}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer service.Recover(&err, "reading the stream")
		return f.db.Stream(ctx, feed)
	})
	group.Go(func() error { return f.firstPass(ctx, changes, waiting) })
	group.Go(func() error { return f.secondPass(ctx, waiting, feed) })
	return group.Wait()
}
