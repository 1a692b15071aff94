package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/cache/internal/fetch"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/scope"
	"github.com/shopcache/shopcache/cache/internal/verify"
	"github.com/shopcache/shopcache/internal/settings"
)

// maxDefaultGrace leaves an outbox or a follower time to replace an instance that has died.
const maxDefaultGrace = 30 * time.Second

// lottery picks a share of all numbers. Its zero value picks none.
type lottery uint64

func newLottery(share float64) lottery {
	if share >= 1 {
		return math.MaxUint64
	}
	return lottery(math.Ldexp(share, 64))
}

// picks draws with the time that a local hit has read anyway, which costs it one multiplication.
func (l lottery) picks(now time.Duration) bool { return lottery(now)*0xD6E8FEB86659FD93 < l }

func (l *Loader[K, V]) startAuditor() {
	if l.cfg.CheckShare > 0 {
		l.audited = newLottery(l.cfg.CheckShare)
		l.auditor = verify.StartAuditor(l.instance.svc, l.verifier(l.cfg.CheckGrace))
	}
}

// auditRedisHits offers the Auditor its share of the requests that Redis has answered. It leaves out
// reads inside a load or a commit, whose ctx may hold a transaction that has rows of its own.
func (l *Loader[K, V]) auditRedisHits(ctx context.Context, requests []fetch.Request) {
	if l.auditor == nil || scope.Of(ctx) != nil {
		return
	}
	for i := range requests {
		r := &requests[i]
		if r.Outcome.From == flight.FromRedis && lottery(rand.Uint64()) < l.audited {
			l.auditor.Offer(ctx, r.Key)
		}
	}
}

// completeChecks is the part of complete for CheckShare and CheckGrace.
func (c *Config[K, V]) completeChecks() error {
	switch {
	case c.CheckShare < 0 || c.CheckShare > 1 || math.IsNaN(c.CheckShare):
		return fmt.Errorf("CheckShare is %v; it is a fraction of the hits, from 0 to 1", c.CheckShare)
	case c.CheckShare == 0 && c.CheckGrace != 0:
		return errors.New("CheckGrace needs CheckShare")
	case c.CheckShare == 0:
		return nil
	}
	ttl := cmp.Or(c.TTL, defaultTTL)
	if err := settings.Duration("CheckGrace", &c.CheckGrace, min(max(ttl/4, writerGrace), maxDefaultGrace)); err != nil {
		return err
	}
	if grace := c.CheckGrace + c.InvalidateAgain; grace >= max(ttl, c.MaxTTL) && c.TTLFor == nil {
		return fmt.Errorf("CheckGrace and InvalidateAgain add up to %v, and TTL is %v, so no entry would be checked", grace, ttl)
	}
	return nil
}
