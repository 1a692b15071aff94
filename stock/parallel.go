package stock

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// parallelism is how many SKUs one call works on at a time.
const parallelism = 32

// inParallel runs do for each item, and returns the first error. It starts no
// more after one has failed.
func inParallel[T any](all []T, do func(T) error) error {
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
