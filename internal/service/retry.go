package service

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff returns the pause after so many failures in a row: from about 50 ms,
// doubling up to about two seconds.
func Backoff(failures int) time.Duration {
	pause := min(25*time.Millisecond<<min(failures, 7), 2*time.Second)
	return pause/2 + rand.N(pause/2)
}

// retryEvery is the least pause after a failed attempt of Retry.
const retryEvery = 100 * time.Millisecond

// Retry works off a backlog in the background. Each time that wake is raised, it
// calls attempt for as long as pending reports true. After a failure it rests, and
// the longer the attempt took the longer it rests, so that retrying cannot take a core.
func (s *Service) Retry(wake Signal, trouble *Trouble, pending func() bool, attempt func(context.Context) error) {
	ctx := s.Stopping
	s.Go(func() {
		for {
			select {
			case <-wake:
			case <-ctx.Done():
				return
			}
			for pending() && ctx.Err() == nil {
				began := time.Now()
				err := attempt(ctx)
				trouble.Note(ctx, err)
				if err != nil {
					Sleep(ctx, retryEvery+min(4*time.Since(began), time.Second))
				}
			}
		}
	})
}
