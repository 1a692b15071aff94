package pipeline

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// A round trip is slow if it takes a fifth of the timeout, and at least leastSlow.
	slowShare = 5
	leastSlow = 100 * time.Millisecond
	// mostSlow is the highest limit that pings can prove, since they time out themselves.
	mostSlow = time.Second
	// slowAfter is how many slow pings in a row make a primary slow.
	slowAfter = 3
	// It takes leastCalm quick pings to end that. Each relapse doubles the number, up to mostCalm.
	leastCalm = 8
	mostCalm  = 256
	// relapseWithin is how soon a primary must be slow again for that to count as a relapse.
	relapseWithin = 30 * time.Second
	// clearWithin bounds the wait before a probe.
	clearWithin = 3 * time.Second
)

// pace judges whether a primary that answers is too slow to be worth asking.
//
// A slow batch only raises the suspicion, since it may have been large, or have stood behind
// others, or this process may be busy. Pings decide, and they go on until the primary is quick.
type pace struct {
	limit    time.Duration
	slow     atomic.Bool
	watching atomic.Bool

	// Only the goroutine that has set watching uses these.
	streak    int // of pings that speak against the present verdict
	calm      int
	recovered time.Time
}

// note takes a ping, and reports whether more are needed.
//
// Both verdicts need proof, and the limit for quick is the lower one. So neither a
// busy process nor a primary that stays near the limit makes the verdict go back and forth.
func (p *pace) note(took link.Latency, err error, now time.Time) (more bool) {
	if !p.slow.Load() {
		return p.noteWhileQuick(err == nil && took.Least >= p.limit, now)
	}
	switch {
	case err != nil || took.Least >= p.limit:
		p.streak = 0
	case took.Most < p.limit*3/4:
		p.streak++
	}
	if p.streak < p.calm {
		return true
	}
	p.streak, p.recovered = 0, now
	p.slow.Store(false)
	return false
}

func (p *pace) noteWhileQuick(slow bool, now time.Time) (more bool) {
	if !slow {
		p.streak = 0
		return false
	}
	p.streak++
	if p.streak < slowAfter {
		return true
	}
	// A primary that is slow under our reads, and quick without them, gets longer rests.
	if now.Sub(p.recovered) > relapseWithin {
		p.calm = 0
	}
	p.streak, p.calm = 0, min(max(2*p.calm, leastCalm), mostCalm)
	p.slow.Store(true)
	return true
}

// Slow reports whether the key's primary answers too slowly for a caller that can do without it.
// Commands are sent all the same. It needs Config.WatchesPace.
func (p *Pipeline) Slow(key string) bool {
	r := p.current()
	return slices.ContainsFunc(r.lanes, (*lane).isSlow) && r.lanes[r.view.Owner(key)].isSlow()
}

func (l *lane) isSlow() bool { return l.pace.slow.Load() }

// timed takes the time at which a batch left, once it has ended.
func (l *lane) timed(left time.Time) {
	if !l.pipeline.cfg.WatchesPace || l.server == nil || l.pace.limit > mostSlow {
		return
	}
	if time.Since(left) >= l.pace.limit && l.pace.watching.CompareAndSwap(false, true) {
		l.pipeline.svc.Go(l.watchPace)
	}
}

// watchPace pings until the primary is known to be quick, or is a primary no longer.
func (l *lane) watchPace() {
	p := l.pipeline
	defer l.pace.watching.Store(false)
	for more := true; more && p.svc.Stopping.Err() == nil && slices.Contains(p.current().lanes, l); {
		was := l.isSlow()
		took, err := l.server.Ping(p.svc.Stopping)
		more = l.pace.note(took, err, time.Now())
		switch is := l.isSlow(); {
		case is && !was:
			l.logger().Warn("Redis answers slowly, so reads skip it", "round_trip", took.Most, "limit", l.pace.limit)
		case was && !is:
			l.logger().Info("Redis answers quickly again")
		}
		if was || !more {
			service.Sleep(p.svc.Stopping, probeEvery)
		}
	}
}

// clearWay comes before a breaker's probe, and matters only on a slow way.
//
// There a dial would use up the probe's time. The probe would time out, which drops the new
// connection, and so on for as long as the way is slow. And a breaker that closed before
// the pings have spoken would let the reads back for a moment.
func (l *lane) clearWay() {
	ctx, cancel := context.WithTimeout(l.pipeline.svc.Stopping, clearWithin)
	defer cancel()
	began := time.Now()
	conn, err := l.server.Conn(ctx)
	if err != nil {
		return
	}
	conn.Release()
	l.timed(began)
	service.Until(ctx, func() bool { return l.isSlow() || !l.pace.watching.Load() })
}
