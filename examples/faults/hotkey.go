package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/hotkey"
)

// Twice a second there is a new key, and each process hits it in one burst. Only
// the bursts of all processes together make it hot.
const (
	hotkeyHits   = "hotkey.hits"  // N hits
	hotkeyCount  = "hotkey.count" // N is the count from Top
	hotkeyHot    = "hotkey.hot"   // OnHot, with the count N
	hotkeyUnwell = "hotkey.unwell"

	burst      = 100
	threshold  = processes*burst - burst/2
	hotWindow  = 2500 * time.Millisecond
	burstEvery = 500 * time.Millisecond
	wakeWithin = 100 * time.Millisecond
)

var hotkeySlot = slotOf("hits")

// period numbers the stretches of a given length. All processes agree on it.
func period(length time.Duration) string { return strconv.FormatInt(int64(now()/length), 10) }

func openHotkey(a *app) (err error) {
	a.hot, err = hotkey.New(a.client, hotkey.Config{
		Name: "hits", Window: hotWindow, Slices: 5, Threshold: threshold, Logger: a.logger,
		OnHot: func(e hotkey.Entry) { a.end(a.call(op{Kind: hotkeyHot, Key: e.Key, N: e.Count}), ok) },
	})
	if err != nil {
		return err
	}
	a.parts = append(a.parts, a.hot)
	var last string
	a.work(1, 50*time.Millisecond, func(context.Context, *rand.Rand) {
		key := "burst" + period(burstEvery)
		if key == last {
			return
		}
		last = key
		o := a.begin(op{Kind: hotkeyHits, Key: key, N: burst})
		for range burst {
			a.hot.Record(key)
		}
		a.end(o, ok)
		for _, e := range a.hot.Top(100) {
			a.end(a.call(op{Kind: hotkeyCount, Key: e.Key, N: e.Count}), ok)
		}
	})
	a.watch(hotkeyUnwell, func() (int64, bool) { s := a.hot.Stats(); return s.RedisErrors, s.Shared })
	a.probes = append(a.probes, func(context.Context) error {
		if !a.hot.Stats().Shared {
			return errors.New("the detector's counts are local")
		}
		return nil
	})
	return nil
}

func checkHotkey(r *report) {
	honest := r.promise("hotkey: counts are not too high", "counts")
	found := r.promise("hotkey: every instance finds a key that is hot only across them", "keys and instances")
	hits, alarms := byKey(r.of(hotkeyHits)), byKey(r.of(hotkeyHot))
	for _, count := range r.of(hotkeyCount, hotkeyHot) {
		if hits[count.Key] == nil {
			continue // the Loader's
		}
		var most int64
		for _, h := range hits[count.Key] {
			if h.Start < count.End {
				most += h.N
			}
		}
		honest.judge(count.N <= most && (count.Kind != hotkeyHot || count.N >= threshold), false, "%d hits: %v", most, count)
	}
	for key, bursts := range hits {
		if len(bursts) < processes {
			continue
		}
		window := span{bursts[0].Start, bursts[0].Start + hotWindow}
		if r.err != nil && window.End > r.ended || r.reported(anyProc, window, orderClose) {
			continue // the run ended too soon to tell
		}
		// A Detector that has just woken still counts for the slice in which it was frozen.
		waking := r.reported(anyProc, span{window.Start - wakeWithin, window.Start}, stalled)
		excused := waking || r.unanswered(anyProc, hotkeySlot, window, hotkeyUnwell, stalled)
		for _, b := range bursts {
			heard := slices.ContainsFunc(alarms[key], func(o op) bool { return o.Proc == b.Proc })
			found.judge(heard, excused, "process %d never found %s hot, at %d", b.Proc, key, b.Start)
		}
	}
}
