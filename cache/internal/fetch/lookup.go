package fetch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// pollEvery is the net under wake messages, and finds dead holders.
	pollEvery = 100 * time.Millisecond
	// maxLostLeases is how many leases a job waits out before it loads without one.
	maxLostLeases = 2
)

// start sends each job's first command. A Redis hit finishes on the caller's
// goroutine; whatever takes longer, or outlasts ctx, goes on without the caller.
func (f *Fetcher) start(ctx context.Context, jobs []*job) {
	f.sendAll(jobs)
	var (
		rest []*job
		due  []dueKey
	)
	for _, j := range jobs {
		if j.call != (pipeline.Call{}) && j.call.Ready(ctx) && (j.reading == nil || j.reading.Ready(ctx)) {
			f.receive(ctx, j, &due)
		}
		if j.next != finished {
			rest = append(rest, j)
		}
	}
	f.refreshInBackground(ctx, due)
	if len(rest) == 0 {
		return
	}
	if !f.svc.Enter() {
		f.abandon(rest)
		return
	}
	f.svc.Go(func() {
		ctx := context.WithoutCancel(ctx)
		f.load(ctx, f.run(ctx, rest), f.svc.Leave)
	})
}

// run asks Redis until each job has finished or is to be loaded, and returns the last of
// those. A key that is ready waits a round trip for the others, so that they share a load.
// It does not wait for other holders, who may in turn be waiting for that very key.
func (f *Fetcher) run(ctx context.Context, asking []*job) []*job {
	if !slices.ContainsFunc(asking, func(j *job) bool { return j.next.asksRedis() }) {
		return asking
	}
	var (
		news    service.Signal
		loading []*job
	)
	for {
		var due []dueKey
		for _, j := range asking {
			if j.next.asksRedis() && j.call != (pipeline.Call{}) {
				f.receive(ctx, j, &due)
			}
			if !j.next.asksRedis() && j.next != finished {
				loading = append(loading, j)
			}
		}
		f.refreshInBackground(ctx, due)
		asking = slices.DeleteFunc(asking, func(j *job) bool { return !j.next.asksRedis() })
		if len(asking) == 0 {
			return loading
		}
		if len(loading) > 0 && slices.ContainsFunc(asking, func(j *job) bool { return j.next == awaitLease || j.heldUp }) {
			ready := loading
			loading = nil
			f.svc.Continue(func() { f.loadAside(ctx, ready) })
		}

		if news == nil {
			news = f.flights.Listen(appendFlights(nil, asking)) // before any of them tells a holder that it waits
		}
		allWait := !slices.ContainsFunc(asking, func(j *job) bool { return j.next != awaitLease })
		if allWait {
			select {
			case <-news:
			case <-time.After(pollEvery):
			case <-f.svc.Closing.Done():
				f.abandon(asking)
				return nil
			}
		}
		f.prepare(asking)
		f.sendAll(asking)
	}
}

func (f *Fetcher) sendAll(jobs []*job) {
	for _, j := range jobs {
		f.send(j)
	}
}

// send starts the job's next command. Without a view of the log it leaves that to run.
func (f *Fetcher) send(j *job) {
	if !j.next.asksRedis() {
		return
	}
	// An invalidation that fails leaves the old entry in Redis. It marks the id pending,
	// and then moves the stamp. Here the order is the opposite: either we see the mark,
	// or our stamp is from before the move and keeps the old entry out of memory.
	j.asked = f.checkpoint(j.ID)
	if f.cfg.Bus.IsPending(j.ID) {
		f.withoutLease(j, loadLocally, cacheerr.ErrPending)
		return
	}
	if f.skipsRedis(j) {
		f.withoutLease(j, loadLocally, nil)
		return
	}
	// The same goes for a Clear, which puts the mirror in doubt and then moves the stamps.
	mirror := f.cfg.Redis.Log.Current()
	j.view = cmp.Or(mirror, j.view)
	if j.view == nil {
		return
	}
	if mirror == nil || !f.trustsMirror(j) {
		j.reading = f.cfg.Redis.Log.Read()
	}
	if j.next == readAnywhere {
		if f.replicaMayDo(j) {
			j.call = f.cfg.Replicas.Read(j.ID)
			return
		}
		j.next = readOrLease
	}
	if j.token == "" {
		j.token = j.view.Token()
	}
	switch j.next {
	case readOrLease:
		j.call = f.cfg.Redis.ReadOrLease(j.ID, j.token)
	case readOnly:
		j.call = f.cfg.Redis.Read(j.ID)
	default:
		j.call = f.cfg.Redis.Acquire(j.ID, j.token, j.seen, j.outdatedHolder(), j.purpose.waits())
	}
}

// replicaMayDo needs the subscription, or we would not hear that a confirmed entry has been invalidated.
func (f *Fetcher) replicaMayDo(j *job) bool {
	return j.Mode == flight.Plain && f.cfg.Replicas.MayHave(j.ID, j.asked.stamp.Number()) && f.cfg.Bus.State() == link.Live
}

// receive takes the reply to send, and finishes the job or picks its next step. A
// key whose entry is served and needs a refresh is added to due.
func (f *Fetcher) receive(ctx context.Context, j *job, due *[]dueKey) {
	reply := j.call.Wait(context.Background()) // RedisTimeout bounds it
	j.call = pipeline.Call{}

	err, unread := reply.Error(), j.takeReading()
	switch {
	case f.waitsOut(j, f.cfg.Redis.Log.Key(), unread), j.next != readAnywhere && f.waitsOut(j, j.ID, err):
	case unread != nil:
		f.withoutLease(j, loadLocally, errs.Wrap(cacheerr.ErrUnavailable, unread))
	case j.next == readAnywhere:
		raw, _ := reply.ToString()
		e := entry.Parse(raw)
		j.next = readOrLease
		if e.Kind != "" && f.cfg.Redis.FreshFor(e) > 0 && f.cfg.Replicas.IsConfirmed(j.ID, j.asked.stamp.Number(), e) {
			f.cfg.Report.Counts.ReplicaReads.Add(1)
			f.judge(ctx, j, e, due)
		}
	case err == nil && j.next >= acquire:
		parts, _ := reply.AsStrSlice()
		switch {
		case len(parts) != 2:
			f.withoutLease(j, loadLocally, nil)
		case parts[0] == remote.Leased:
			f.hold(j)
		case parts[0] == remote.Held:
			f.queueBehind(j, parts[1])
		default:
			f.judge(ctx, j, entry.Parse(parts[1]), due)
		}
	case err == nil:
		raw, _ := reply.ToString()
		f.judge(ctx, j, entry.Parse(raw), due)
	case j.next != readOrLease || !command.Replied(err) && !rueidis.IsRedisNil(err):
		f.cfg.Report.Refused(ctx, j.ID, err)
		f.withoutLease(j, loadLocally, errs.Wrap(cacheerr.ErrUnavailable, err))
	case rueidis.IsRedisNil(err):
		f.hold(j)
	case command.Replied(err, "WRONGTYPE"):
		j.next = acquire
	default:
		j.next = readOnly
	}
}

func (f *Fetcher) hold(j *job) {
	j.next = loadLeased
	f.leases.Keep(j.ID, j.token, f.source.longest())
}

// queueBehind waits for a holder, unless the job has waited enough.
func (f *Fetcher) queueBehind(j *job, holder string) {
	if holder != j.ousted && j.view.Outdates(holder) && j.rereads <= maxRereads {
		// Either its load began before a Clear, and is not worth waiting for, or we
		// have yet to hear of one. A new reading of the log tells which.
		f.cfg.Redis.Log.Doubt()
		j.ousted, j.next = holder, acquire
		j.rereads++
		return
	}
	if holder != j.holder {
		if j.holder != "" {
			j.lost++
		}
		j.holder = holder
		j.heldSince = j.asked.at
	}
	lost := j.lost
	if j.Retried.Load() {
		lost++
	}
	overdue := j.asked.at-j.heldSince > f.source.longest()+remote.LeaseTTL
	j.next = awaitLease
	if !j.purpose.waits() || lost >= maxLostLeases || overdue || f.mayStarveHolder(j) {
		f.withoutLease(j, loadUnshared, nil)
	}
}

// withoutLease has a job that cannot get the lease load without one. With no reader
// waiting that is of no use, and the job ends with the entry left as it is.
func (f *Fetcher) withoutLease(j *job, how step, failure error) {
	switch {
	case j.purpose == read:
		j.next = how
	case j.purpose == peek:
		f.endPeek(j)
	case j.purpose == warm && failure != nil:
		f.finish(j, flight.Outcome{Err: failure})
	default:
		f.finish(j, flight.Outcome{From: flight.FromRedis})
	}
}
