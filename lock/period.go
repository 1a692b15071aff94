package lock

import (
	"sort"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
)

const (
	day           = 24 * time.Hour
	longestPeriod = 366 * day
)

// Period divides time for [Locker.Once]. Get one from Every or Daily.
type Period struct {
	length time.Duration
	daily  bool
	zone   *time.Location
}

// Every returns periods of one length, from a second to 366 days. They begin on round times
// of UTC, as with [time.Time.Truncate]: a minute's at second 0, and a week's on Monday.
func Every(length time.Duration) Period { return Period{length: length} }

// Daily returns the calendar days of a time zone, however long a change of the clocks makes
// them. Get the zone from [time.LoadLocation]. Once refuses [time.Local], which can differ
// between instances.
func Daily(zone *time.Location) Period { return Period{daily: true, zone: zone} }

func (p Period) check() error {
	switch {
	case p.daily && (p.zone == nil || p.zone == time.Local):
		return errs.Wrapf(ErrInvalid, "Daily needs a zone that all instances share: time.UTC, or one from time.LoadLocation")
	case !p.daily && (p.length < time.Second || p.length > longestPeriod):
		return errs.Wrapf(ErrInvalid, "the period is %v; it must be from a second to 366 days", p.length)
	}
	return nil
}

// around returns the start and the end of the period that t lies in.
func (p Period) around(t time.Time) (start, end time.Time) {
	if !p.daily {
		start = t.UTC().Truncate(p.length)
		return start, start.Add(p.length)
	}
	date := p.dateOf(t)
	return p.startOf(date), p.startOf(date.Add(day))
}

// dateOf returns t's date in the zone, as midnight in UTC.
func (p Period) dateOf(t time.Time) time.Time {
	year, month, d := t.In(p.zone).Date()
	return time.Date(year, month, d, 0, 0, 0, 0, time.UTC)
}

// startOf searches for a date's first second. time.Date will not do, since some zones
// change their clocks at midnight, which then comes twice or not at all.
func (p Period) startOf(date time.Time) time.Time {
	at := func(second int) time.Time { return date.Add(time.Duration(second)*time.Second - day) }
	first := sort.Search(int(2*day/time.Second), func(second int) bool { return !p.dateOf(at(second)).Before(date) })
	return at(first).In(p.zone)
}
