package main

import (
	"sync"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/lock"
)

// Jobs holds locks for its caller.
type Jobs struct {
	locks *lock.Locker
	held  sync.Map // by token
}

func openJobs(client rueidis.Client) *Jobs {
	return &Jobs{locks: must(lock.New(client, lock.Config{Name: "jobs", RedisTimeout: patience}))}
}

func (j *Jobs) Acquire(key string, token *int64) error {
	held, err := j.locks.Acquire(ctx, key)
	if err != nil {
		return err
	}
	*token = held.Token()
	j.held.Store(*token, held)
	return nil
}

// Release replies whether the lock's context had lasted until now.
func (j *Jobs) Release(token int64, lasted *bool) error {
	found, _ := j.held.LoadAndDelete(token)
	held := found.(*lock.Lock)
	*lasted = held.Context().Err() == nil
	if err := held.Release(ctx); *lasted {
		return err
	}
	return nil
}
