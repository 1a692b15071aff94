package bakery

import "context"

// RunJob runs a job that otherwise waits a minute.
func (s *Shop) RunJob(ctx context.Context, name string) error {
	return s.jobs.Run(ctx, name, s.scheduled()[name])
}

// DrainOutbox does one round of the outbox's worker.
func (s *Shop) DrainOutbox(ctx context.Context) error { return s.outbox.drain(ctx) }
