package region

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	noteEvery  = time.Second
	noteWithin = 2 * time.Second
	// DeadAfter is how long a debt must be seen to stand still before it is taken over.
	DeadAfter   = 3 * time.Second
	leaveWithin = 300 * time.Millisecond
	// left starts the debt of an instance that has closed.
	left = "left"
)

//go:embed debts.lua
var source string

var script = command.NewScript(source)

// debts keeps this instance's debt in its own region's Redis, and takes over those of instances
// that have stopped. A debt names no keys, so that costs the regions a Clear. No clock decides who is
// dead: after an outage of this Redis every debt would seem old, though its instance is running.
type debts struct {
	regions *Regions
	home    *pipeline.Pipeline
	keys    []string
	name    string

	recent   atomic.Bool // something was posted since the last round
	standing atomic.Bool // Redis has a debt of ours, and it stays while anything is owed
	incurred service.Signal

	// One goroutine at a time uses these.
	count  int
	others map[string]sighting
}

// sighting is another instance's debt.
type sighting struct {
	debt  string
	since time.Time // when it was first seen so
	taken bool
}

func startDebts(owner *service.Service, cfg Config, regions *Regions) *debts {
	d := &debts{regions: regions, home: cfg.Home, keys: debtsOf(cfg.Keys), name: token.New(), incurred: service.NewSignal()}
	trouble := &service.Trouble{
		Logger: cfg.Logger, Begins: "noting what other regions are owed fails", Ends: "noting what other regions are owed works again",
	}
	stopped := make(chan struct{})
	owner.Go(func() {
		defer close(stopped)
		d.run(owner.Stopping, trouble)
	})
	cfg.Home.Link().OnStop(owner, func() {
		<-stopped
		d.leave()
	})
	return d
}

func debtsOf(cache entry.Keyspace) []string { return []string{cache.Own("debts")} }

// incur is called after something has been posted. The note sets out beside the local invalidation.
func (d *debts) incur() {
	if !d.recent.Swap(true) {
		d.incurred.Raise()
	}
}

func (d *debts) run(ctx context.Context, trouble *service.Trouble) {
	rounds := time.NewTicker(noteEvery)
	defer rounds.Stop()
	for recent := false; ; {
		// This comes before the look at what is owed. Whoever has posted something and
		// then finds the debt standing has therefore been seen below.
		if !recent {
			d.standing.Store(false)
		}
		debt := ""
		if recent || d.regions.Owed() {
			debt = d.next()
		}
		all, err := d.note(debt, noteWithin)
		d.standing.Store(debt != "" && err == nil)
		trouble.Note(ctx, err)
		if ctx.Err() != nil {
			return
		}
		d.review(all, err)

		select {
		case <-rounds.C:
			recent = d.recent.Swap(false)
		case <-d.incurred:
			recent = true
		case <-ctx.Done():
			return
		}
	}
}

// next returns the debt of a running instance. It differs from the last, which shows that the instance is alive.
func (d *debts) next() string {
	d.count++
	return fmt.Sprintf("%d %d", d.count, slices.Max(d.regions.Lags()).Milliseconds())
}

// ReadDebt tells whether a stored debt is that of an instance that has closed, and otherwise
// how long its oldest undelivered invalidation had waited when the debt was noted.
func ReadDebt(debt string) (lag time.Duration, closed bool) {
	first, rest, _ := strings.Cut(debt, " ")
	if first == left {
		return 0, true
	}
	millis, _ := strconv.ParseInt(rest, 10, 64)
	return time.Duration(millis) * time.Millisecond, false
}

// note is not cut short by Close, or it could overtake the last one.
func (d *debts) note(debt string, within time.Duration) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	args := []string{d.name, debt}
	for name, seen := range d.others {
		if seen.taken {
			args = append(args, name)
		}
	}
	call := script.Call(d.keys, args...)
	call.Urgent = true // a roll call can last as long as DeadAfter
	return d.home.Do(ctx, call).AsStrMap()
}

// review takes over the debts of those who have stopped. The next note removes them, in the same
// step that notes ours, so there is no moment at which nobody owes.
func (d *debts) review(all map[string]string, failure error) {
	now := time.Now()
	if failure != nil { // the others may have been unable to write as well
		for name, seen := range d.others {
			seen.since = now
			d.others[name] = seen
		}
		return
	}
	delete(all, d.name)
	before := d.others
	d.others = make(map[string]sighting, len(all))
	for name, debt := range all {
		seen := before[name]
		if seen.debt != debt {
			seen = sighting{debt: debt, since: now}
		}
		_, closed := ReadDebt(debt)
		if !seen.taken && (closed || now.Sub(seen.since) >= DeadAfter) {
			seen.taken = true
			d.takeOver(strings.Fields(debt))
		}
		d.others[name] = seen
	}
}

func (d *debts) takeOver(paid []string) {
	for _, r := range d.regions.each {
		if !slices.Contains(paid, r.Name()) {
			r.lose(time.Now(), "an instance stopped before it had delivered them")
		}
	}
	d.incurred.Raise()
}

// leave says which regions need no Clear. If it fails, any earlier note stands.
func (d *debts) leave() {
	debt := ""
	if d.regions.Owed() {
		debt = left
		for _, r := range d.regions.each {
			if !r.owed() {
				debt += " " + r.Name()
			}
		}
	}
	_, _ = d.note(debt, leaveWithin)
}
