package budget

import (
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	// lease is how long a dead instance keeps its permits, and its place in the count.
	lease = 1500 * time.Millisecond
	// An instance reports every busyEvery while it holds or needs permits, and otherwise every idleEvery.
	busyEvery = 200 * time.Millisecond
	idleEvery = 500 * time.Millisecond
	// answerWithin leaves time for a load that waits to get a permit of the instance's share.
	answerWithin = 700 * time.Millisecond
	// Reports are tried every retryEvery, until they have failed for aloneAfter. One
	// broken connection must not make an instance take a share that others are using.
	retryEvery  = 50 * time.Millisecond
	aloneAfter  = 200 * time.Millisecond
	leaveWithin = 300 * time.Millisecond
)

//go:embed claim.lua
var source string

var script = command.NewScript(source)

// reporter keeps a Budget in step with Redis. One goroutine uses it.
type reporter struct {
	*Budget
	pipe    *pipeline.Pipeline
	keys    []string
	channel string
	name    string

	serial  int
	peaked  time.Time // when the peak was last reset
	failing time.Time // when the first report left that has failed since one worked
}

// report is what an instance tells Redis, as claim.lua describes it.
type report struct{ held, need, wish int }

// verdict is the reply.
type verdict struct {
	allowed, instances int
	contended, joined  bool
}

// New returns a budget of limit loads that works until the owner stops, or nil for a limit of 0.
func New(owner *service.Service, pipe *pipeline.Pipeline, keys entry.Keyspace, limit int, logger *slog.Logger) *Budget {
	if limit == 0 {
		return nil
	}
	r := &reporter{
		Budget: &Budget{limit: limit, instances: 1, due: service.NewSignal()},
		pipe:   pipe, keys: []string{keys.Own("fleet"), keys.Own("permits")}, channel: keys.Prefix() + "permits", name: token.New(),
	}
	pipe.Link().Subscribe(owner, link.Listener{
		Channel: r.channel, Prefix: keys.Prefix(), Logger: slog.New(slog.DiscardHandler),
		OnMessage: r.hear, OnState: func(link.State) { r.due.Raise() },
	})
	stopped := make(chan struct{})
	owner.Go(func() {
		defer close(stopped)
		r.run(owner.Stopping, logger)
	})
	pipe.Link().OnStop(owner, func() {
		<-stopped
		_, _ = r.send(report{}, 0, leaveWithin) // or else its lease runs out
	})
	return r.Budget
}

func (r *reporter) hear(names string) {
	if names == "*" || strings.Contains(names, r.name) {
		r.due.Raise()
	}
}

func (r *reporter) run(ctx context.Context, logger *slog.Logger) {
	trouble := service.Trouble{
		Logger: logger, Begins: "MaxFleetLoads cannot be shared, so this instance keeps to its part", Ends: "MaxFleetLoads is shared again",
	}
	for ctx.Err() == nil {
		began, sent := time.Now(), r.prepare()
		got, err := r.send(sent, lease, answerWithin)
		if err != nil {
			if !r.fail(began) {
				service.Sleep(ctx, retryEvery)
				continue
			}
			trouble.Note(ctx, err)
			service.Sleep(ctx, busyEvery)
			continue
		}
		trouble.Note(ctx, nil)
		select {
		case <-time.After(r.accept(sent, got, began) - time.Since(began)):
		case <-r.due:
		case <-ctx.Done():
		}
	}
}

// prepare makes a report, and stops using the permits that it gives back.
func (r *reporter) prepare() report {
	slow := r.pipe.Slow(r.keys[0])
	r.mu.Lock()
	defer r.mu.Unlock()
	need, wish := r.need(), r.peak
	if time.Since(r.peaked) >= busyEvery {
		r.peak, r.peaked = need, time.Now()
	}
	switch {
	case r.contended:
		wish = need
	case slow: // a load should not have to wait for the round trip
		wish = max(wish, r.limit/r.instances)
	}
	if time.Now().Before(r.wary) {
		need, wish = min(need, r.share()), min(wish, r.share())
	}
	if !r.alone {
		r.allowed = min(r.allowed, max(need, wish))
	}
	r.reported = need
	return report{held: max(r.running, r.allowed), need: need, wish: wish}
}

// send is not cut short by Close, or the report could overtake the one with which the instance leaves.
func (r *reporter) send(sent report, lasts, within time.Duration) (verdict, error) {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	r.serial++
	args := []string{r.name, r.channel}
	for _, n := range []int{r.limit, int(lasts.Milliseconds()), r.serial, sent.held, sent.need, sent.wish} {
		args = append(args, strconv.Itoa(n))
	}
	claim := script.Call(r.keys, args...)
	claim.Urgent = true // a roll call outlasts the lease
	reply, err := r.pipe.Do(ctx, claim).AsIntSlice()
	if err != nil {
		return verdict{}, err
	}
	if len(reply) != 4 {
		return verdict{}, errors.New("the reply has an unknown format")
	}
	return verdict{allowed: int(reply[0]), instances: max(int(reply[1]), 1), contended: reply[2] == 1, joined: reply[3] == 1}, nil
}

// accept takes a verdict, and returns how soon after this report the next is due.
//
// The first instance that is back after an outage or a wipe finds nobody else listed, while
// the others are still running loads. So it keeps to its old share until they have reported.
func (r *reporter) accept(sent report, got verdict, began time.Time) time.Duration {
	r.failing = time.Time{}
	r.mu.Lock()
	defer r.mu.Unlock()
	if got.joined && !r.until.IsZero() {
		r.wary = time.Now().Add(lease)
	}
	r.allowed, r.until, r.contended, r.alone = got.allowed, began.Add(lease), got.contended, false
	if time.Now().Before(r.wary) {
		r.instances = max(r.instances, got.instances)
		r.allowed = min(r.allowed, r.share())
	} else {
		r.instances = got.instances
	}
	r.admit()

	switch held := max(sent.held, got.allowed); {
	case max(r.running, r.allowed) < held:
		return 0
	case held > 0 || r.need() > 0:
		return busyEvery
	}
	return idleEvery
}

// fail takes a report that got no verdict, and says whether the instance is on its own.
func (r *reporter) fail(began time.Time) bool {
	if r.failing.IsZero() {
		r.failing = began
	}
	if time.Since(r.failing) < aloneAfter {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.allowed, r.alone, r.contended = r.share(), true, false
	r.admit()
	return true
}
