package fetch

import (
	"time"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/coding"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/generation"
	"github.com/shopcache/shopcache/cache/internal/local"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// step is what a job does next.
type step uint8

const (
	readAnywhere step = iota // on a replica if that may do, or else readOrLease
	readOrLease
	readOnly // Redis refuses writes
	acquire
	awaitLease // acquire again, after a pause

	loadLeased
	loadLocally  // Redis is of no use: the result is kept in memory only
	loadUnshared // another holds the lease: the result is kept nowhere
	loadPrivate  // the entry stays, and is the witness of a private row

	finished
)

func (s step) asksRedis() bool { return s <= awaitLease }

// purpose is why a flight was started.
type purpose uint8

const (
	read       purpose = iota // a reader waits for it
	background                // the entry is stale, or hot and near its end
	warm                      // the entry may be missing, or not fresh for long enough
	forced                    // the entry is to be replaced, however fresh
	peek                      // a reader has waited long enough, and takes the entry as it is
	probe                     // to see whether the source works
)

// purposeWords are what a load's span says of its purpose.
var purposeWords = [...]string{read: "read", background: "background", warm: "warm", forced: "refresh", peek: "read", probe: "probe"}

// waits reports whether such a job waits for another holder, or leaves the key to it.
func (p purpose) waits() bool { return p == read || p == forced }

// job is the leader's side of a flight. One goroutine at a time works on it.
type job struct {
	*flight.Flight
	next    step
	purpose purpose
	patient bool          // a peek that asks even a slow Redis
	lost    uint8         // leases that it has waited out
	rereads uint8         // entries that it has found wanting
	wanted  time.Duration // how long an entry must stay fresh to be left alone
	token   string
	call    pipeline.Call
	asked   checkpoint

	view           *generation.View    // of the log, from before the load
	reading        *generation.Reading // that went out with call, or nil
	doubted        bool                // it has had the log read again for an entry that seemed newer
	heldUp, waited bool                // by a roll call: now, and ever
	ousted         string              // the holder of a lease that seemed to be of another generation

	witness uint64 // for loadPrivate
	seen    string // the fingerprint of the content last found wanting
	stale   *staleRow
	before  *coding.Stored // the entry that the load will replace, for MaxTTL

	holder    string // of the lease being waited for
	heldSince time.Duration
}

type staleRow struct {
	entry.Row
	since int64  // Redis time at which it stopped being fresh
	mark  string // of the view that it was judged by; the job's own moves on while it waits
}

func appendFlights(flights []*flight.Flight, jobs []*job) []*flight.Flight {
	for _, j := range jobs {
		flights = append(flights, j.Flight)
	}
	return flights
}

func appendIDs(ids []string, jobs []*job) []string {
	for _, j := range jobs {
		ids = append(ids, j.ID)
	}
	return ids
}

// checkpoint is taken just before a step that will show an answer to be current.
// Whatever happens to the key after it counts against the answer.
type checkpoint struct {
	tick  uint64
	stamp local.Stamp
	at    time.Duration // by the memory's clock
}

func (f *Fetcher) checkpoint(id string) checkpoint {
	return checkpoint{tick: f.flights.Tick(), stamp: f.cfg.Memory.Stamp(id), at: f.cfg.Memory.Now()}
}

// terms returns those of a row that was fresh for so long at the checkpoint.
func (f *Fetcher) terms(key entry.Key, row entry.Row, c checkpoint, fresh time.Duration) local.Terms {
	stay := f.cfg.Coder.InMemory(fresh)
	t := local.Terms{Stamp: c.stamp, Expires: c.at + stay}
	if f.cfg.HotKeys != nil {
		// A copy that is due at once waits a little, or every hit would start a refresh.
		renewIn := min(stay-stay/aheadShare, fresh-f.refreshAhead(key, row))
		t.RenewAt = c.at + max(renewIn, minRenewPause)
	}
	return t
}

// finish ends a job. The row enters memory first, so that no caller finds neither
// it nor the flight.
func (f *Fetcher) finish(j *job, o flight.Outcome) {
	j.next = finished
	if o.Row.Found && !o.Degraded {
		f.probes.proven.Store(j.Flight)
	}
	if o.Keep && j.Mode != flight.Strict && f.cfg.Memory.On() && !f.commits.running(j.ID) {
		f.cfg.Keep(j.Typed, f.cfg.Keys.Spelled(j.ID), o.Row, o.Terms)
	}
	f.flights.Finish(j.Flight, o)
}

// abandon fails jobs at Close without a word to Redis, where their leases lapse.
func (f *Fetcher) abandon(jobs []*job) {
	for _, j := range jobs {
		f.leases.Drop(j.token)
		f.finish(j, flight.Outcome{Err: cacheerr.ErrClosed})
	}
}
