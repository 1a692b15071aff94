package bakery

import "context"

// Audit runs the jobs that otherwise wait a minute.
func (s *Sale) Audit(ctx context.Context) error {
	if err := s.replay(ctx); err != nil {
		return err
	}
	return s.reconcile(ctx)
}
