package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/shopcache/shopcache/bloom"
)

const (
	bloomAdd = "bloom.add"
	bloomAsk = "bloom.ask" // of a row that exists, while the filter is able to say "absent"

	// bloomLag is the longest that another instance may say "absent" for an added key.
	bloomLag = 3 * time.Second
	absent   = "absent"
)

var bloomSlot = slotOf("rows")

func openBloom(a *app) (err error) {
	if a.filter, err = bloom.New(a.client, bloom.Config{Name: "rows", Capacity: 200_000, Logger: a.logger}); err != nil {
		return err
	}
	a.parts = append(a.parts, a.filter)

	rows := scan(func() []string { return query[[]string](a.db, "Rows", math.MaxInt32) })
	a.jobs.Go(func() { _ = a.filter.KeepRebuilt(a.life, 15*time.Second, rows) })

	ask := func(ctx context.Context, key string) {
		o := a.call(op{Kind: bloomAsk, Key: key})
		if !a.filter.MayContain(ctx, key) {
			a.end(o, absent)
		} else if a.filter.Ready() {
			a.end(o, ok)
		}
	}
	a.work(1, 100*time.Millisecond, func(ctx context.Context, _ *rand.Rand) {
		key := a.newID()
		query[bool](a.db, "Insert", key)
		o := a.begin(op{Kind: bloomAdd, Key: key})
		a.end(o, outcome(a.filter.Add(ctx, key), map[error]string{bloom.ErrPending: pending}))
		ask(ctx, key)
	})
	a.work(1, 100*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
		recent := query[[]string](a.db, "Rows", 300)
		for range 5 {
			ask(ctx, recent[random.IntN(len(recent))])
		}
	})
	a.probes = append(a.probes, func(context.Context) error {
		if s := a.filter.Stats(); !s.Ready || s.PendingAdds > 0 {
			return errors.New("the filter is not ready, or has pending adds")
		}
		return nil
	})
	return nil
}

func checkBloom(r *report) {
	promise := r.promise(`bloom: never "absent" for a key that was added`, "answers while Ready")
	adds := byKey(r.of(bloomAdd))
	for _, ask := range r.of(bloomAsk) {
		if adds[ask.Key] == nil {
			continue
		}
		add := adds[ask.Key][0]
		own := add.Proc == ask.Proc && add.End < ask.Start
		if !own && (add.Result != ok || add.End+bloomLag > ask.Start) {
			continue // nothing is promised yet
		}
		promise.judge(ask.Result != absent, false, "%v after %v", ask, add)
	}
}
