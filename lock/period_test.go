package lock_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

// Santiago and Havana skipped a midnight, Havana and Amman had one twice, and Apia skipped a day.
func TestDaysFollowTheCalendarOfTheirZone(t *testing.T) {
	t.Parallel()
	for name, year := range map[string]int{
		"Europe/Berlin": 2024, "America/Santiago": 2024, "America/Havana": 2024, "Asia/Amman": 2020,
		"Pacific/Apia": 2011, "Pacific/Kiritimati": 2024, "Asia/Kathmandu": 2024,
	} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		date := func(at time.Time) string { return at.In(zone).Format(time.DateOnly) }
		for at := time.Date(year, 1, 1, 12, 0, 0, 0, time.UTC); at.Year() == year; {
			start, end := lock.Daily(zone).Around(at)
			require.Equal(t, date(at), start.Format(time.DateOnly), name)
			require.Less(t, date(start.Add(-1)), date(at), name)
			require.Equal(t, date(at), date(end.Add(-1)), name)
			require.Greater(t, date(end), date(at), name)
			at = end.UTC()
		}
	}
}

func TestPeriodsBeginOnRoundTimes(t *testing.T) {
	at := time.Date(2026, 3, 5, 1, 7, 9, 5, time.FixedZone("", 45*60))
	for length, want := range map[time.Duration]string{
		time.Minute: "2026-03-05 00:22:00", time.Hour: "2026-03-05 00:00:00", 7 * 24 * time.Hour: "2026-03-02 00:00:00",
	} {
		start, end := lock.Every(length).Around(at)
		assert.Equal(t, want, start.Format(time.DateTime))
		assert.Equal(t, length, end.Sub(start))
	}
}
