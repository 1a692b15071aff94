// Package service gives a Loader, Store, Locker, Filter or Detector its life: it
// admits calls, runs background work, retries, guards against panics, and closes
// within five seconds.
package service

import (
	"context"
	"sync"
	"time"
)

// Close has five seconds in all. It finishes pending work during the first span,
// and waits for cancelled work to stop during the second.
const (
	finishWithin = 4 * time.Second
	stopWithin   = 800 * time.Millisecond
)

// Service counts two kinds of work. Calls are what the application asked for, and
// Close lets them finish. Background goroutines are stopped after that.
type Service struct {
	// Closing ends as soon as Close is called.
	Closing context.Context
	// Stopping ends once Close has finished what it could.
	Stopping context.Context

	beginClosing, stop context.CancelFunc
	calls, background  Group
	pool               *Pool
	closeOnce          sync.Once
}

// New returns an open Service.
func New() *Service {
	s := &Service{}
	s.Closing, s.beginClosing = context.WithCancel(context.Background())
	s.Stopping, s.stop = context.WithCancel(context.Background())
	s.pool = NewPool(s.Stopping, &s.background)
	return s
}

// Enter admits a call, unless Close has begun. An admitted call must Leave.
func (s *Service) Enter() bool { return s.calls.Enter() }

// Leave ends a call.
func (s *Service) Leave() { s.calls.Leave() }

// EnterLong admits a call that Close does not let finish, such as a relay. The
// context that it returns ends when ctx does or Close begins.
func (s *Service) EnterLong(ctx context.Context) (_ context.Context, leave func(), admitted bool) {
	if !s.Enter() {
		return ctx, nil, false
	}
	ctx, cancel := Either(ctx, s.Closing)
	return ctx, func() {
		cancel()
		s.Leave()
	}, true
}

// Continue runs part of an admitted call on another goroutine. Close lets it finish.
func (s *Service) Continue(fn func()) {
	s.calls.join()
	s.pool.Go(func() {
		defer s.calls.Leave()
		fn()
	})
}

// Go runs fn in the background. It must return soon after Stopping ends.
func (s *Service) Go(fn func()) { s.pool.Go(fn) }

// OnStop runs fn once Stopping has ended. Close waits for it.
func (s *Service) OnStop(fn func()) {
	s.background.join()
	context.AfterFunc(s.Stopping, func() {
		defer s.background.Leave()
		fn()
	})
}

// Shutdown is the owner's part in Close. Both steps are optional.
type Shutdown struct {
	// Begin runs as soon as new calls are refused.
	Begin func()
	// Finish delivers what is pending before ctx ends, and gives the result of Close.
	// It runs when the calls have finished or time is up; unfinished counts those left.
	Finish func(ctx context.Context, unfinished int) error
}

// Close refuses new calls, lets the running ones finish, and stops the background
// work. A second call waits for the first, and returns nil.
func (s *Service) Close(steps Shutdown) (err error) {
	s.closeOnce.Do(func() {
		finishing, cancel := context.WithTimeout(context.Background(), finishWithin)
		defer cancel()
		s.calls.Shut()
		s.beginClosing()
		if steps.Begin != nil {
			steps.Begin()
		}
		unfinished := s.calls.Wait(finishing)
		if steps.Finish != nil {
			err = steps.Finish(finishing, unfinished)
		}

		s.stop()
		stopping, cancel := context.WithTimeout(context.Background(), stopWithin)
		defer cancel()
		s.calls.Wait(stopping)
		s.background.Wait(stopping)
	})
	return err
}
