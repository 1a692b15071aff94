package hotkey

import (
	"context"
	"embed"
	"math"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// reportKeys is how many keys of each slice an instance reports.
const reportKeys = 256

//go:embed lua/*.lua
var sources embed.FS

var (
	reportScript  = command.Join(sources, "report")
	totalsScript  = command.Join(sources, "totals")
	rankingScript = command.Join(sources, "ranking")
)

// fleet is the counts of all instances, in one slot of Redis.
type fleet struct {
	*pipeline.Pipeline
	cfg      *Config
	keys     keys
	instance string
}

func (f *fleet) report(ctx context.Context, s countedSlice) error {
	if len(s.entries) == 0 {
		return nil
	}
	args := []string{digits(s.number), millis(f.cfg.slice()), strconv.Itoa(f.cfg.Slices)}
	for _, e := range s.entries[:min(len(s.entries), reportKeys)] {
		args = append(args, digits(e.Count), e.Key)
	}
	return f.Do(ctx, reportScript.Call([]string{f.keys.slice(s.number), f.keys.lastReport(f.instance)}, args...)).Error()
}

// totals returns the counts of the window that ends with a slice, and Redis time.
func (f *fleet) totals(ctx context.Context, last int64) (map[string]int64, int64, error) {
	keys := append([]string{f.keys.totals(last)}, f.keys.ranking()...)
	for number := last - int64(f.cfg.Slices) + 1; number <= last; number++ {
		keys = append(keys, f.keys.slice(number))
	}
	now, entries, err := f.read(ctx, totalsScript.Call(keys, millis(2*f.cfg.slice()), millis(f.cfg.RankingHalfLife)), func(int64) float64 { return 1 })
	counts := make(map[string]int64, len(entries))
	for _, e := range entries {
		counts[e.Key] = e.Count
	}
	return counts, now, err
}

// read runs a script that replies with a number and entries, and scales their counts.
func (f *fleet) read(ctx context.Context, c command.Command, scale func(number int64) float64) (int64, []Entry, error) {
	reply, err := f.Do(ctx, c).AsStrSlice()
	if err != nil || len(reply) == 0 {
		return 0, nil, err
	}
	number, err := strconv.ParseInt(reply[0], 10, 64)
	var entries []Entry
	for pairs, factor := reply[1:], scale(number); len(pairs) >= 2; pairs = pairs[2:] {
		score, _ := strconv.ParseFloat(pairs[1], 64)
		if count := int64(math.Round(score * factor)); count > 0 {
			entries = append(entries, Entry{pairs[0], count})
		}
	}
	return number, entries, err
}

// Ranking returns up to n of the 1,000 keys that have been hottest lately on all
// instances, heaviest first. A Count is the key's best window, halved for each
// RankingHalfLife since. It outlasts the instances, so a new one can warm its
// cache from it. It needs a client. If ctx ends first, the error is ctx's.
func (d *Detector) Ranking(ctx context.Context, n int) ([]Entry, error) {
	reading, leave, admitted := d.svc.EnterLong(ctx)
	if !admitted {
		return nil, ErrClosed
	}
	defer leave()
	switch {
	case d.fleet == nil:
		return nil, errs.Wrapf(ErrInvalid, "a Detector without a client keeps no ranking")
	case n <= 0:
		return nil, nil
	}
	_, entries, err := d.fleet.read(reading, rankingScript.Call(d.fleet.keys.ranking(), strconv.Itoa(n-1)), func(age int64) float64 {
		return math.Exp2(-float64(age) / float64(d.cfg.RankingHalfLife.Milliseconds()))
	})
	switch {
	case err == nil:
		return entries, nil
	case d.svc.Closing.Err() != nil:
		return nil, ErrClosed
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, refusedOrUnavailable("the ranking", err)
}

func digits(n int64) string { return strconv.FormatInt(n, 10) }

func millis(d time.Duration) string { return digits(d.Milliseconds()) }
