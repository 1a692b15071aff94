package blocklist

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// leaseLasts is the longest that an instance which has died holds up a change.
	leaseLasts = 2 * time.Second
	readEvery  = leaseLasts / 4
	retryEvery = 100 * time.Millisecond
	sweepEvery = 10 * time.Second
	pageSize   = 500
)

// lease lets an instance answer from its copy.
type lease struct {
	ends     time.Time
	openings uint64 // of the roll's gate, before the lease was asked for
}

// leased does not count a lease from before a roll call, since Redis may have forgotten that it gave it.
func (l *List) leased(now time.Time) bool {
	held := l.lease.Load()
	return now.Before(held.ends) && l.pipe.Trusted(l.keys[0]) && l.pipe.Openings() == held.openings
}

// reader is how far the copy has followed the log.
type reader struct {
	sync.Mutex
	series, position string
}

// readings keeps every reading, since each takes a lease, ahead of the leave that gives it up.
type readings struct {
	mu    sync.Mutex
	last  pipeline.Call // it goes on even if its caller has given up
	ended bool
}

func (r *readings) do(ctx context.Context, pipe *pipeline.Pipeline, read command.Command) ([]string, error) {
	r.mu.Lock()
	if r.ended {
		r.mu.Unlock()
		return nil, context.Canceled
	}
	call := pipe.Start(read)
	r.last = call
	r.mu.Unlock()
	return call.Wait(ctx).AsStrSlice()
}

// end refuses further readings, and waits for the one that is on its way.
func (r *readings) end(ctx context.Context) {
	r.mu.Lock()
	r.ended = true
	last := r.last
	r.mu.Unlock()
	last.Ready(ctx)
}

// follow reads the log when a change is announced, and often enough to keep the lease.
func (l *List) follow(ctx context.Context) {
	trouble := service.Trouble{Logger: l.cfg.Logger, Begins: "reading the blocklist fails", Ends: "reading the blocklist works again"}
	tick := time.NewTicker(readEvery)
	defer tick.Stop()
	swept := time.Now()
	for {
		select {
		case <-tick.C:
		case <-l.wake:
		case <-ctx.Done():
			return
		}
		err := l.catchUp(ctx, false)
		trouble.Note(ctx, err)
		if err != nil && service.Sleep(ctx, retryEvery) {
			l.wake.Raise()
		}
		if now := time.Now(); now.Sub(swept) > sweepEvery {
			swept = now
			l.memory.sweep(l.pipe.Link().RedisTime(now))
		}
	}
}

func (l *List) mend(ctx context.Context, loss roll.Loss) error {
	if !loss.Serves(l.keys[0]) {
		return nil
	}
	return l.catchUp(ctx, true)
}

// catchUp reads the log to its end, and takes a lease. If it had to read from the
// start, it hands back what Redis lacks.
func (l *List) catchUp(ctx context.Context, fromStart bool) error {
	r := &l.reader
	r.Lock()
	defer r.Unlock()
	if fromStart || r.series == "" {
		r.series, r.position = "", "0"
	}
	series, position := r.series, r.position
	var stamps map[string]int64 // of all that Redis has, on a reading from the start
	for {
		// The lease ends a little early, in case Redis's clock runs faster.
		next := &lease{ends: time.Now().Add(leaseLasts * 9 / 10), openings: l.pipe.Openings()}
		p, err := l.read(ctx, series, position)
		if err != nil {
			return err
		}
		if p.first {
			r.series, stamps = "", map[string]int64{} // a failure from here on starts over
		}
		for _, text := range p.records {
			caller, stamp, err := l.memory.merge(text)
			if err != nil {
				return err
			}
			if stamps != nil {
				stamps[caller] = stamp
			}
		}
		series, position = p.series, p.position
		l.others.Store(p.others)
		if len(p.records) == pageSize {
			continue
		}

		if stamps != nil {
			if err := l.handBack(ctx, l.memory.laterThan(stamps)); err != nil {
				return err
			}
		}
		if position != r.position {
			l.wake.Raise() // the next reading tells the others how far this instance has come
		}
		r.series, r.position = series, position
		l.lease.Store(next)
		if l.leased(time.Now()) {
			l.informed.Store(true)
		}
		return nil
	}
}

// page is a reply of read.lua.
type page struct {
	first            bool
	series, position string
	others           int64
	records          []string
}

func (l *List) read(ctx context.Context, series, position string) (page, error) {
	read := l.call(readScript, l.instance, series, position, strconv.FormatInt(leaseLasts.Milliseconds(), 10),
		strconv.Itoa(pageSize), strconv.FormatBool(l.waiting.Load() > 0))
	read.Urgent = true
	words, err := l.readings.do(ctx, l.pipe, read)
	if err != nil {
		return page{}, err
	}
	if len(words) < 4 {
		return page{}, errUnreadable
	}
	others, err := strconv.ParseInt(words[3], 10, 64)
	return page{first: words[0] == "first", series: words[1], position: words[2], others: others, records: words[4:]}, err
}

func (l *List) handBack(ctx context.Context, records []string) error {
	var restored int64
	for some := range slices.Chunk(records, pageSize) {
		restore := l.call(restoreScript, some...)
		restore.Urgent = true
		n, err := l.pipe.Do(ctx, restore).AsInt64()
		if err != nil {
			return err
		}
		restored += n
	}
	if restored > 0 {
		l.cfg.Logger.Warn("Redis had lost a part of the blocklist, which this instance has handed back", "records", restored)
	}
	return nil
}

// leave spares the next change a wait for this instance. If it fails, the lease runs out.
func (l *List) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	l.readings.end(ctx)
	l.pipe.Send(ctx, command.Command{Name: "HDEL", Keys: l.keys[:1], Args: []string{l.instance}, Urgent: true})
}
