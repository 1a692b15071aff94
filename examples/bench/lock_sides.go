package main

import (
	"context"
	"errors"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/rueidis/rueidislock"

	"github.com/shopcache/shopcache/examples/bench/harness"
	"github.com/shopcache/shopcache/lock"
)

// lockRetry is the pause of the peers that poll. Their defaults are far longer.
const lockRetry = time.Millisecond

// lockRestart is how long a rueidislock waiter may go without the lock before it asks again.
const lockRestart = 100 * time.Millisecond

// refusal tells the error for a lock that is taken from any other.
func refusal(err, taken error) (bool, error) {
	if errors.Is(err, taken) {
		return true, nil
	}
	return false, err
}

func openLocker(t *harness.Turn) (lockClient, error) {
	client, err := newRueidis(t)
	if err != nil {
		return lockClient{}, err
	}
	locker, err := lock.New(client, lock.Config{Name: "bench", TTL: patience, RedisTimeout: patience})
	if err != nil {
		return lockClient{}, err
	}
	t.Cleanup(locker.Close)
	ctx := context.Background()
	return lockClient{
		acquire: func(key string) (func() error, error) {
			held, err := locker.Acquire(ctx, key)
			return func() error { return held.Release(ctx) }, err
		},
		refuses: func(key string) (bool, error) {
			_, err := locker.TryAcquire(ctx, key)
			return refusal(err, lock.ErrHeld)
		},
	}, nil
}

// A rueidislockWait acquires a key, and returns what releases it.
type rueidislockWait func(locker rueidislock.Locker, key string) (context.CancelFunc, error)

func waitOnce(locker rueidislock.Locker, key string) (context.CancelFunc, error) {
	_, release, err := locker.WithContext(context.Background(), key)
	return release, err
}

// waitAndRestart begins a long wait again. Under contention a rueidislock waiter can
// miss its wake-up, and would then wait for good although the lock is free.
func waitAndRestart(locker rueidislock.Locker, key string) (context.CancelFunc, error) {
	for {
		ctx, cancel := context.WithCancel(context.Background())
		stalled := time.AfterFunc(lockRestart, cancel)
		_, release, err := locker.WithContext(ctx, key)
		if stalled.Stop() {
			return func() { release(); cancel() }, err
		}
		if err == nil {
			release()
		}
	}
}

func (wait rueidislockWait) open(t *harness.Turn) (lockClient, error) {
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidisOption(t.Addr()),
		KeyMajority:    1,
		KeyValidity:    patience,
		TryNextAfter:   patience, // its timeout for one call
		NoLoopTracking: true,     // as its manual advises from Redis 7.0.5 on
	})
	if err != nil {
		return lockClient{}, err
	}
	closeWithTurn(t, locker.Close)
	ctx := context.Background()
	return lockClient{
		acquire: func(key string) (func() error, error) {
			release, err := wait(locker, key)
			return func() error { release(); return nil }, err
		},
		refuses: func(key string) (bool, error) {
			_, _, err := locker.TryWithContext(ctx, key)
			return refusal(err, rueidislock.ErrNotLocked)
		},
	}, nil
}

func openRedislock(t *harness.Turn) (lockClient, error) {
	locker, ctx := redislock.New(newGoRedis(t, lockGoroutines)), context.Background()
	polling := &redislock.Options{RetryStrategy: redislock.LinearBackoff(lockRetry)}
	return lockClient{
		acquire: func(key string) (func() error, error) {
			held, err := locker.Obtain(ctx, key, patience+maxTurnTime, polling) // the TTL also bounds the wait
			return func() error { return held.Release(ctx) }, err
		},
		refuses: func(key string) (bool, error) {
			_, err := locker.Obtain(ctx, key, patience, nil)
			return refusal(err, redislock.ErrNotObtained)
		},
	}, nil
}

func openRedsync(t *harness.Turn) (lockClient, error) {
	locker := redsync.New(goredis.NewPool(newGoRedis(t, lockGoroutines)))
	options := []redsync.Option{
		redsync.WithExpiry(patience),
		redsync.WithRetryDelay(lockRetry),
		redsync.WithTries(int((patience + maxTurnTime) / lockRetry)),
	}
	return lockClient{
		acquire: func(key string) (func() error, error) {
			mutex := locker.NewMutex(key, options...)
			return func() error { _, err := mutex.Unlock(); return err }, mutex.Lock()
		},
		refuses: func(key string) (bool, error) {
			err := locker.NewMutex(key, options...).TryLock()
			if _, taken := errors.AsType[*redsync.ErrTaken](err); taken {
				return true, nil
			}
			return refusal(err, redsync.ErrFailed)
		},
	}, nil
}
