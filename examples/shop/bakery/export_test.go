package bakery

import "context"

// RunJob runs a job that otherwise waits a minute.
func (s *Shop) RunJob(ctx context.Context, name string) error {
	return s.jobs.Run(ctx, name, s.scheduled()[name])
}
