package verify

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/scope"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// auditPause is the pause after each comparison, which keeps them under twenty a second.
	auditPause = 50 * time.Millisecond
	// maxHits is how many hits wait for their comparison. Further ones are passed over.
	maxHits = 16
	// maxSuspects is how many wait for their grace to end. Comparisons pause while there are more.
	maxSuspects = 4096
)

// Auditor compares the entries behind a sample of hits with the source, one at a time.
//
// It only counts. Every instance that sampled a wrong entry must still find it there after the
// grace. If the first of them invalidated it, the others would take that for the writer's doing.
type Auditor struct {
	verifier Verifier
	hits     chan hit
	suspects chan suspect
	warning  rate.Sometimes
}

type hit struct {
	ctx context.Context // for its values, which Load may need
	key entry.Key
}

type suspect struct {
	key     entry.Key
	content uint64
	due     time.Time
}

// StartAuditor returns an Auditor that works until the Verifier's Closing ends.
func StartAuditor(owner *service.Service, v Verifier) *Auditor {
	a := &Auditor{
		verifier: v, hits: make(chan hit, maxHits), suspects: make(chan suspect, maxSuspects),
		warning: rate.Sometimes{Interval: time.Minute},
	}
	owner.Go(a.compareHits)
	owner.Go(a.judgeSuspects)
	return a
}

// Busy reports whether Offer would pass a hit over. It is cheap.
func (a *Auditor) Busy() bool { return len(a.hits) == maxHits }

// Offer has a hit compared if there is room. It does not block.
func (a *Auditor) Offer(ctx context.Context, key entry.Key) {
	select {
	case a.hits <- hit{scope.Outside(context.WithoutCancel(ctx)), key}:
	default:
	}
}

func (a *Auditor) compareHits() {
	v := &a.verifier
	for service.Sleep(v.Closing, auditPause) {
		select {
		case h := <-a.hits:
			if v.Fetcher.HasLoadsToSpare() {
				v.Report.Panicked(h.ctx, "the check of a hit", h.key.ID, a.compare(h))
			}
		case <-v.Closing.Done():
		}
	}
}

// compare returns only a panic. A hit that cannot be compared counts neither way, and nor does
// one whose entry would expire within the grace, since it could never be found wrong.
func (a *Auditor) compare(h hit) (panicked error) {
	defer service.Recover(&panicked, "the check of a hit")
	v := &a.verifier
	ctx, cancel := service.Either(h.ctx, v.Closing)
	defer cancel()

	var differs *suspect
	checked, _ := v.compare(ctx, []entry.Key{h.key}, v.Grace, func(key entry.Key, e entry.Entry) {
		differs = &suspect{key: key, content: digest(e), due: time.Now().Add(v.Grace)}
	})
	if differs == nil {
		v.Report.Counts.CheckedHits.Add(int64(checked))
		return nil
	}
	select {
	case a.suspects <- *differs:
	case <-ctx.Done():
	}
	return nil
}

// judgeSuspects takes them in order, since all have the same grace.
func (a *Auditor) judgeSuspects() {
	closing := a.verifier.Closing
	for {
		select {
		case s := <-a.suspects:
			if service.Sleep(closing, time.Until(s.due)) {
				a.judge(closing, s)
			}
		case <-closing.Done():
			return
		}
	}
}

// judge counts a hit as wrong if its entry is still there, and so no invalidation was on its way.
func (a *Auditor) judge(ctx context.Context, s suspect) {
	v := &a.verifier
	wrong := false
	err := v.eachEntry(ctx, []entry.Key{s.key}, func(_ entry.Key, e entry.Entry) { wrong = digest(e) == s.content })
	if err != nil {
		return
	}
	v.Report.Counts.CheckedHits.Add(1)
	if wrong {
		v.Report.Counts.WrongHits.Add(1)
		a.warning.Do(func() { v.Report.Logger.WarnContext(ctx, "a hit differs from the source", "key", s.key.ID) })
	}
}
