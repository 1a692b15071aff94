package hotkey

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

// slider ends each slice and judges the window.
//
// Slices begin at multiples of their length on Redis's clock. All instances thus
// report at one moment and read the totals a little later, and a window is the
// same span of time for all of them.
type slider struct {
	*Detector
	window  window
	length  int64     // of a slice, in milliseconds
	origin  time.Time // on the monotonic clock
	offset  int64     // Redis time at origin, in milliseconds
	number  int64     // of the slice that the sketch is counting
	trouble service.Trouble
}

func (d *Detector) newSlider() *slider {
	now := time.Now()
	return &slider{
		Detector: d, window: window{length: int64(d.cfg.Slices), totals: map[string]int64{}},
		length: d.cfg.slice().Milliseconds(), origin: now, offset: now.UnixMilli(),
		number: now.UnixMilli() / d.cfg.slice().Milliseconds(),
		trouble: service.Trouble{
			Logger: d.logger, Begins: "counts cannot be shared, and are this instance's alone", Ends: "counts are shared again",
		},
	}
}

func (s *slider) now() int64 { return s.offset + time.Since(s.origin).Milliseconds() }

func (s *slider) sleepUntil(at int64) bool {
	return service.Sleep(s.svc.Closing, time.Duration(at-s.offset)*time.Millisecond-time.Since(s.origin))
}

func (s *slider) run() {
	if s.fleet != nil {
		ctx, cancel := context.WithTimeout(s.svc.Closing, s.cfg.slice()/2)
		_, _ = s.readTotals(ctx, 0) // for the clock; a failure shows at the first slice
		cancel()
	}
	for s.sleepUntil((s.number + 1) * s.length) {
		// After a stall the hits count for the slice in which they began, so they leave early, never late.
		ended := countedSlice{s.number, s.sketch.drain(sliceKeys)}
		last := max(s.number, s.now()/s.length-1)
		s.window.slide(ended, last)
		s.number = last + 1

		totals := s.exchange(ended, last)
		if s.svc.Closing.Err() != nil {
			return // Close may have stopped waiting, and cleared the verdict
		}
		before := s.verdict.Load()
		v := s.window.judge(totals, before, s.cfg.Threshold)
		for key := range v.hot {
			if _, was := before.hot[key]; !was {
				s.turnedHot.Add(1)
			}
		}
		s.verdict.Store(v)
		s.changed.Raise()
	}
}

// finish reports the hits of the slice that Close cut short. It follows run.
func (s *slider) finish(ctx context.Context) error {
	rest := countedSlice{s.number, s.sketch.drain(reportKeys)}
	if s.fleet == nil {
		return nil
	}
	if err := s.fleet.report(ctx, rest); err != nil {
		return refusedOrUnavailable("the report", fmt.Errorf("the last slice's counts were not shared: %w", err))
	}
	return nil
}

// exchange reports a slice and returns the fleet's totals, or nil.
func (s *slider) exchange(ended countedSlice, last int64) map[string]int64 {
	if s.fleet == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.svc.Closing, s.cfg.slice()*3/4)
	defer cancel()
	var totals map[string]int64
	err := s.fleet.report(ctx, ended)
	if err == nil && s.sleepUntil((last+1)*s.length+min(s.length/4, 1000)) {
		totals, err = s.readTotals(ctx, last)
	}

	if s.svc.Closing.Err() != nil {
		return nil
	}
	if err != nil {
		s.redisErrors.Add(1)
	}
	s.shared.Store(err == nil)
	s.trouble.Note(s.svc.Closing, err)
	return totals
}

// readTotals also moves the clock, only as far as the reading demands.
func (s *slider) readTotals(ctx context.Context, last int64) (map[string]int64, error) {
	sent := s.now()
	totals, redisNow, err := s.fleet.totals(ctx, last)
	if err != nil {
		return nil, err
	}
	s.moveClock(max(redisNow-s.now(), 0) + min(redisNow+1-sent, 0))
	return totals, nil
}

// moveClock also renumbers the slices, which keep their age.
func (s *slider) moveClock(by int64) {
	s.offset += by
	jump := int64(math.Round(float64(by) / float64(s.length)))
	s.number += jump
	for i := range s.window.slices {
		s.window.slices[i].number += jump
	}
}
