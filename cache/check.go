package cache

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/verify"
)

// writerGrace is how long a writer has between its commit and its invalidation.
const writerGrace = 2 * time.Second

// CheckReport is the result of [Loader.Check].
type CheckReport[K comparable] struct {
	Checked  int // entries that were compared with the source
	Differed []K // those that were wrong, and have been invalidated
}

// Check compares up to n entries in Redis with the source, and invalidates those
// that differ. It finds writers that forget to invalidate. The sample is drawn
// from up to 4,096 keys that this instance has read lately. Load must give equal
// values for an unchanged row: a field such as the time of the load always differs.
//
// A writer has two seconds plus InvalidateAgain to invalidate after its commit,
// so Check takes that long if it finds anything. On a failure it returns what it
// could check, and the first error.
func (l *Loader[K, V]) Check(ctx context.Context, n int) (CheckReport[K], error) {
	var result CheckReport[K]
	if n < 1 || n > flight.RecentKeys {
		return result, invalid("the sample has %d keys; it must have between 1 and %d", n, flight.RecentKeys)
	}
	if err := l.fetcher.Admit(ctx); err != nil {
		return result, err
	}
	in := l.instance
	sample := slices.DeleteFunc(l.fetcher.Sample(n), func(key entry.Key) bool {
		return l.respelled(unbox[K](key.Typed), in.keys.Spelled(key.ID))
	})
	verifier := l.verifier(writerGrace)
	checked, wrong, err := verifier.Check(ctx, sample)
	result.Checked = checked
	if len(wrong) == 0 {
		return result, err
	}
	for _, key := range wrong {
		result.Differed = append(result.Differed, unbox[K](key.Typed))
	}
	return result, cmp.Or(err, l.Invalidate(ctx, result.Differed...))
}

func (l *Loader[K, V]) verifier(grace time.Duration) verify.Verifier {
	in := l.instance
	return verify.Verifier{
		Fetcher: l.fetcher, Redis: in.redis, Bus: in.bus, Coder: l.coder, Report: in.report,
		Grace: grace + l.cfg.InvalidateAgain, Closing: in.svc.Closing,
	}
}
