package bakery

import "context"

// RunJob runs a job that otherwise waits a minute.
func (s *Shop) RunJob(ctx context.Context, name string) error {
	return s.jobs.Locks.Do(ctx, name, func(ctx context.Context) error {
		return s.scheduled()[name](ctx, Fence{jobs: s.jobs, job: name, token: s.jobs.Locks.Token(ctx, name)})
	})
}

// SellOnly is the first step of Pay.
func (c *Carts) SellOnly(ctx context.Context, buyer, checkoutID string) error {
	bought, err := c.table.findCheckout(ctx, buyer, checkoutID)
	if err == nil {
		_, err = c.sell(ctx, buyer, bought)
	}
	return err
}
