package shard

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/stock/internal/fault"
)

// parallelism is how many SKUs one call works on at a time.
const parallelism = 32

// InParallel runs do for each item, and returns the first error. It starts no
// more after one has failed.
func InParallel[T any](all []T, do func(T) error) error {
	if len(all) == 1 {
		return do(all[0])
	}
	var (
		group  errgroup.Group
		failed atomic.Bool
	)
	group.SetLimit(parallelism)
	for _, item := range all {
		if failed.Load() {
			break
		}
		group.Go(func() error {
			err := do(item)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return group.Wait()
}

// ChangeAll is InParallel for steps that report whether they changed something.
// Once one has, or may have, no step's error can say that the call took nothing.
func ChangeAll[T any](all []T, change func(T) (bool, error)) error {
	var changed atomic.Bool
	err := InParallel(all, func(item T) error {
		done, err := change(item)
		if done || errors.Is(err, fault.ErrOutcomeUnknown) {
			changed.Store(true)
		}
		return err
	})
	if changed.Load() {
		return fault.HalfDone(err)
	}
	return err
}
