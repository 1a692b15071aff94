package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shopcache/shopcache/cache"
)

// A row of the cache is a version that each commit raises. Rows named "brief" go
// stale at once, and some of their loads fail; the others never expire in a run.
const (
	cacheGet    = "cache.get"    // N is the version read, and ID the load that it came from
	cacheStrict = "cache.strict" // likewise
	cacheChange = "cache.change" // N is the version committed, Who the method that announced it
	cacheLoad   = "cache.load"   // N is the version, M the loads running, Inner.Start when its caller arrived
	cacheUnwell = "cache.unwell"

	localTTL = time.Second
	briefTTL = 200 * time.Millisecond
	maxLoads = 3
)

var (
	errSource    = errors.New("the source failed")
	cacheResults = map[error]string{cache.ErrPending: pending, cache.ErrOverloaded: "overloaded", errSource: "source failed"}
)

func cacheKeys() []string {
	keys := make([]string, 16)
	for i := range keys {
		keys[i] = []string{"row", "brief"}[i%2] + strconv.Itoa(i)
	}
	return keys
}

func brief(key string) bool       { return strings.HasPrefix(key, "brief") }
func cacheSlot(key string) uint16 { return slotOf("cache:rows:" + key) }

type row struct {
	Version int64
	Load    string // names the load or the Write that it came from
}

type (
	arrivalKey struct{}
	doomedKey  struct{} // marks a read whose load is overtaken by an invalidation, and then fails
)

type cacheWorkload struct {
	*app
	rows    *cache.Loader[string, row]
	loading atomic.Int64
}

func openCache(a *app) (err error) {
	w := &cacheWorkload{app: a}
	w.rows, err = cache.New(a.client, cache.Config[string, row]{
		Name: "rows", Load: w.load, Filter: a.filter, HotKeys: a.hot, Logger: a.logger,
		TTL: 24 * time.Hour, LocalTTL: localTTL, StaleWhileRevalidate: briefTTL, StaleIfError: time.Hour,
		MaxLoads: maxLoads, LoadTimeout: patience,
		TTLFor: func(key string, _ row) time.Duration { return map[bool]time.Duration{true: briefTTL}[brief(key)] },
	})
	if err != nil {
		return err
	}
	a.parts = append(a.parts, w.rows)
	a.work(5, 30*time.Millisecond, func(ctx context.Context, random *rand.Rand) { w.read(ctx, random, pickRow(random)) })
	a.work(1, 50*time.Millisecond, func(ctx context.Context, random *rand.Rand) {
		key := pickRow(random)
		if random.IntN(20) == 0 { // a storm, which overtakes one load after another
			key = cacheKeys()[0]
			for range 20 {
				w.change(ctx, "Invalidate", key)
				time.Sleep(10 * time.Millisecond)
			}
		}
		method := "Invalidate"
		if dice := random.IntN(300); dice == 0 {
			method = "Clear"
		} else if dice < 75 {
			method = "Write"
		}
		w.change(ctx, method, key)
		w.read(ctx, random, key)
	})
	a.work(1, 50*time.Millisecond, w.readAged)
	state := func() (int64, bool) {
		s := w.rows.Stats()
		return s.RedisErrors, cacheIsWell(s)
	}
	a.watch(cacheUnwell, state)
	a.probes = append(a.probes, func(context.Context) error {
		if _, well := state(); !well {
			return fmt.Errorf("the cache is unwell: %+v", w.rows.Stats())
		}
		return nil
	})
	return nil
}

func cacheIsWell(s cache.Stats) bool {
	return s.Subscribed && s.OpenBreakers == 0 && s.PendingInvalidations == 0 && !s.PendingClear
}

// pickRow favours the first rows, so that their calls race, and the last ones rest.
func pickRow(random *rand.Rand) string {
	keys := cacheKeys()
	return keys[random.IntN(1+random.IntN(1+random.IntN(len(keys))))]
}

// load dawdles between reading and returning, which is when an invalidation overtakes it.
func (w *cacheWorkload) load(ctx context.Context, key string) (row, error) {
	o := w.call(op{Kind: cacheLoad, Key: key, ID: w.newID(), M: w.loading.Add(1)})
	defer w.loading.Add(-1)
	o.Inner.Start, _ = ctx.Value(arrivalKey{}).(instant)
	o.N = query[int64](w.db, "Version", key)
	time.Sleep(rand.N(60 * time.Millisecond))
	var err error
	if ctx.Value(doomedKey{}) != nil {
		w.change(ctx, "Invalidate", key)
		err = errSource
	} else if brief(key) && rand.IntN(3) == 0 {
		err = errSource
	}
	w.end(o, outcome(err, cacheResults))
	return row{o.N, o.ID}, err
}

func (w *cacheWorkload) read(ctx context.Context, random *rand.Rand, key string) {
	if ctx.Err() != nil {
		return // the changes before it have used up the step's time
	}
	kind, get := cacheGet, w.rows.Get
	if random.IntN(4) == 0 {
		kind, get = cacheStrict, w.rows.Strict().Get
	}
	o := w.call(op{Kind: kind, Key: key})
	value, err := get(context.WithValue(ctx, arrivalKey{}, o.Start), key)
	o.N, o.ID = value.Version, value.Load
	w.end(o, outcome(err, cacheResults))
}

// readAged lets a quiet, brief row grow so old that only StaleIfError can serve it,
// which it must not once the row has been invalidated.
func (w *cacheWorkload) readAged(ctx context.Context, random *rand.Rand) {
	keys := cacheKeys()
	key := keys[len(keys)-1-2*(w.Proc%processes)]
	w.read(ctx, random, key)
	time.Sleep(3 * briefTTL)
	w.read(context.WithValue(ctx, doomedKey{}, true), random, key)
}

func (w *cacheWorkload) change(ctx context.Context, method, key string) {
	o := w.begin(op{Kind: cacheChange, Key: key, Who: method})
	commit := func(context.Context) (row, error) {
		o.N = query[int64](w.db, "Commit", o.Key)
		return row{o.N, w.newID()}, nil
	}
	var err error
	switch method {
	case "Write":
		err = w.rows.Write(ctx, o.Key, commit)
	case "Clear":
		_, _ = commit(ctx)
		err = w.rows.Clear(ctx)
	default:
		_, _ = commit(ctx)
		err = w.rows.Invalidate(ctx, o.Key)
	}
	w.end(o, outcome(err, cacheResults))
}

// judgeRead holds a read to the changes that had returned by a given time.
func judgeRead(promise *tally, told *floor, read op, by instant) {
	promise.judge(read.N >= told.before(by), false, "version %d was due: %v", told.before(by), read)
}

func checkCache(r *report) {
	var (
		beats    = r.promise("cache 1: an invalidation beats an older load", "overtaken loads")
		own      = r.promise("cache 2: an instance reads its own writes", "reads")
		starves  = r.promise("cache 3: a caller waits for at most three loads", "reads that began a load")
		follows  = r.promise("cache 4: other instances follow within LocalTTL", "reads")
		strict   = r.promise("cache 5: a Strict read sees every change", "reads")
		oneLoad  = r.promise("cache 6: one load between invalidations", "loads")
		stale    = r.promise("cache 7: no invalidated value is served stale", "stale reads")
		goOn     = r.promise("cache 8: reads go on, within MaxLoads", "reads and loads")
		changes  = r.of(cacheChange)
		allLoads = byKey(r.of(cacheLoad))
		clears   = rollCallClears(r.of(logged))
	)
	for key, reads := range byKey(r.of(cacheGet, cacheStrict)) {
		slot, loads := cacheSlot(key), allLoads[key]
		var confirmed floor
		mine := map[int]*floor{}
		for _, read := range reads {
			mine[read.Proc] = &floor{}
		}
		for _, c := range changes {
			if c.Key == key && c.Result == ok {
				confirmed.raise(c.End, c.N)
			}
			if c.Key == key && mine[c.Proc] != nil && c.Result != unknown {
				mine[c.Proc].raise(c.End, c.N)
			}
		}

		led := map[instant][]op{} // the loads that ran for a caller, by its arrival
		for _, load := range loads {
			led[load.Inner.Start] = append(led[load.Inner.Start], load)
		}
		firstServed, served := map[string]instant{}, map[string][]op{}
		for _, read := range reads {
			goOn.judge(!strings.HasPrefix(read.Result, failed), false, "%v", read)
			if read.Result != ok {
				continue
			}
			if served[read.ID] = append(served[read.ID], read); firstServed[read.ID] == 0 {
				firstServed[read.ID] = read.End
			}
			judgeRead(own, mine[read.Proc], read, read.Start)
			switch {
			case read.Kind == cacheStrict:
				judgeRead(strict, &confirmed, read, read.Start)
			case brief(key) && read.Start > firstServed[read.ID]+briefTTL+briefTTL/10:
				// Memory keeps no value past its TTL, so this one came from Redis after the read began.
				judgeRead(stale, &confirmed, read, staleAsOf(read, firstServed[read.ID], led[read.Start]))
				fallthrough
			default:
				judgeRead(follows, &confirmed, read, read.Start-localTTL)
			}
			if n := len(led[read.Start]); n > 0 && !brief(key) {
				starves.judge(n <= 3, false, "%d loads: %v", n, read)
			}
		}

		for _, load := range loads {
			goOn.judge(load.M <= maxLoads, false, "%v", load)
			if load.Result == ok && load.N < confirmed.before(load.End) {
				// An instance that is cut off keeps what it loads in its own memory, as promise 4 allows.
				// It finds itself cut off when it asks for the lease, which is after the caller arrived.
				late := slices.DeleteFunc(served[load.ID], func(read op) bool { return read.Start <= load.End })
				spread := slices.ContainsFunc(late, func(read op) bool { return read.Proc != load.Proc })
				excused := !spread && r.unanswered(load.Proc, slot, span{load.Inner.Start, load.End}, cacheUnwell)
				beats.judge(len(late) == 0, excused, "%v was served to %v", load, late)
			}
		}
		if !brief(key) {
			ofKey := slices.DeleteFunc(slices.Clone(changes), func(c op) bool { return c.Key != key && c.Who != "Clear" })
			checkOneLoad(r, oneLoad, slot, loads, append(ofKey, clears...))
		}
	}
}

// staleAsOf returns a time after which Redis must still have had a read's stale value.
// One that is too old for StaleWhileRevalidate is served only once the load has failed.
func staleAsOf(read op, firstServed instant, loads []op) instant {
	if read.Start > firstServed+2*briefTTL+briefTTL/2 {
		for _, load := range loads {
			if load.Proc == read.Proc && load.Result != ok && load.End < read.End {
				return load.End
			}
		}
	}
	return read.Start
}

// rollCallClears finds the clears with which instances ended a roll call. Each is logged once it
// is done, which takes the clear itself and a question to the nodes, of one RedisTimeout each.
func rollCallClears(lines []op) (clears []op) {
	for _, line := range lines {
		if strings.Contains(line.Result, `no running instance can vouch for" cache=rows `) {
			clears = append(clears, op{span: span{line.Start - time.Second, line.Start}})
		}
	}
	return clears
}

// checkOneLoad wants a change between any two loads. A load takes its lease at some
// moment after its caller arrived, so that is where the stretch begins.
func checkOneLoad(r *report, promise *tally, slot uint16, loads, changes []op) {
	var lastEnd floor
	for _, c := range changes {
		// A pending change is retried for as long as its process goes on being unwell. One
		// whose caller ran out of time counts no error, and can be over between two looks.
		if c.Result == pending {
			c.End += watchEvery
		}
		for _, unwell := range r.ops[cacheUnwell] {
			if c.Result != pending {
				break
			}
			if unwell.Proc == c.Proc && unwell.overlaps(c.span) {
				c.End = max(c.End, unwell.End)
			}
		}
		lastEnd.raise(c.Start, int64(c.End))
	}
	for i := 1; i < len(loads); i++ {
		a, b := loads[i-1], loads[i]
		between := span{min(a.Inner.Start, b.Inner.Start), b.Start}
		changed := instant(lastEnd.before(between.End)) >= between.Start
		excused := r.unanswered(a.Proc, slot, between, cacheUnwell, stalled) || r.unanswered(b.Proc, slot, between, cacheUnwell, stalled)
		// Any instance may still have a roll call's clear pending.
		mending := slices.ContainsFunc(r.faults, func(f fault) bool { return between.overlaps(span{f.Start, f.Mended}) })
		excused = excused || mending && r.reported(anyProc, between, cacheUnwell)
		promise.judge(changed, excused, "nothing came between %v and %v", a, b)
	}
}
