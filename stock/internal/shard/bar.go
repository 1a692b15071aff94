package shard

import "context"

type passKey struct{}

// Bar makes Attach fail with a reason, and with it every call of the Store. nil lifts the bar.
// A Ledger sets it until it has compared Redis with its books: a Create that came
// first would take a wiped Redis for a new one, and stock it again.
func (f *Finder) Bar(reason error) {
	if reason == nil {
		f.barred.Store(nil)
		return
	}
	f.barred.Store(&reason)
}

// PastBar returns a context for the calls that must be made before the bar is lifted.
func (f *Finder) PastBar(ctx context.Context) context.Context {
	return context.WithValue(ctx, passKey{}, f)
}

func (f *Finder) whyBarred(ctx context.Context) error {
	reason := f.barred.Load()
	if reason == nil || ctx.Value(passKey{}) == f {
		return nil
	}
	return *reason
}
