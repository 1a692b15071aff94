package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/region"
)

const checkRegions = "other regions"

// debtor is a cache whose instances owe other regions invalidations. Package region has the format.
type debtor struct {
	node        *node
	id, subject string
	still       map[string]string // by instance, the debts that have not changed since the first look
}

func (a *auditor) noteDebtor(n *node, k *key) {
	if len(a.debtors) >= maxPrefixes {
		a.skip(checkRegions, "", "too many caches have Regions")
		return
	}
	a.debtors[k.id] = &debtor{node: n, id: k.id, subject: cachePrefix + k.name}
}

// watchDebts finds the caches whose invalidations are not reaching other regions. A debt as such is no
// fault, since every busy instance has one. But a running instance rewrites it each second, so one
// that stands still belongs to an instance that has died, whatever lag it shows.
func (a *auditor) watchDebts(ctx context.Context) {
	a.watch(ctx, max(a.cfg.RedisTimeout, region.DeadAfter), func(n *node, first, last bool) (waiting bool, err error) {
		var questions []question
		for _, d := range a.debtors {
			if d.node != n || !first && len(d.still) == 0 {
				continue
			}
			questions = append(questions, question{checkRegions, []string{"HGETALL", d.id}, func(answer rueidis.RedisResult) {
				debts, _ := answer.AsStrMap()
				if first {
					d.still = maps.Clone(debts)
				}
				maps.DeleteFunc(d.still, func(instance, debt string) bool { return debts[instance] != debt })
				a.judgeDebts(d, slices.Collect(maps.Values(debts)), last)
				waiting = waiting || len(d.still) > 0
			}})
		}
		err = a.ask(ctx, n, questions...)
		return waiting, err
	})
}

// judgeDebts makes at most one finding about a cache, which is then watched no longer.
func (a *auditor) judgeDebts(d *debtor, debts []string, last bool) {
	var longest time.Duration
	stopped := last && len(d.still) > 0
	for _, debt := range debts {
		lag, closed := region.ReadDebt(debt)
		longest, stopped = max(longest, lag), stopped || closed
	}
	f := Finding{Kind: RegionBehind, Serious: true, Subject: d.subject}
	switch {
	case longest > oldInvalidation:
		f.Problem = fmt.Sprintf("Invalidations have waited for up to %s to reach another region, which may serve old values.", roughly(longest))
		f.Advice = "Check that an instance with Regions runs here, and read in its log which region it cannot reach."
	case stopped:
		f.Problem = "An instance stopped before its invalidations had reached other regions, which may serve old values."
		f.Advice = "Run an instance of this cache with Regions here. It clears the cache in those regions."
	default:
		return
	}
	a.risk(f, int64(longest))
	d.still = nil
}
