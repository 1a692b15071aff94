// Package generation keeps the log that says which of a cache's entries still count.
//
// The log is one key, and each instance mirrors it. An entry carries a mark: the log's
// era and position as its instance knew them before the load began. Clear begins a new
// era and raises the floor, which makes every entry a miss at once, on any shard.
//
// A log that is missing, or has gone back, begins a new era too. So forgetting it may
// cost loads, and never brings an entry back.
package generation

import (
	"context"
	_ "embed"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

//go:embed log.lua
var source string

var script = command.NewScript(source)

// Log is one instance's mirror of a cache's log.
type Log struct {
	pipe   *pipeline.Pipeline
	keys   []string
	latest atomic.Pointer[View]
	doubts atomic.Uint64
	used   atomic.Bool

	mu              sync.Mutex
	serial, adopted uint64   // of the last reading to begin, and of latest
	seen            int64    // the highest position that Redis has shown
	shared          *Reading // the last to begin
}

// moment is when a reading began.
type moment struct{ serial, doubts, openings uint64 }

// New returns the mirror of the log at key. It reads nothing yet.
func New(pipe *pipeline.Pipeline, key string) *Log { return &Log{pipe: pipe, keys: []string{key}} }

// Key returns the log's key.
func (l *Log) Key() string { return l.keys[0] }

// Doubt says that the log may have changed. It must come before the instance drops its copies.
func (l *Log) Doubt() { l.doubts.Add(1) }

// Current returns the mirror, or nil if the log must be read first.
func (l *Log) Current() *View {
	if !l.used.Load() {
		l.used.Store(true)
	}
	if v := l.latest.Load(); v != nil && l.holds(v.asked) {
		return v
	}
	return nil
}

func (l *Log) holds(m moment) bool {
	return m.doubts == l.doubts.Load() && m.openings == l.pipe.Openings()
}

// Steady reports whether no roll call has ended since the view was asked for. One may
// end with a Clear, and the entries that it lets through may have come back from the dead.
func (l *Log) Steady(v *View) bool { return v.asked.openings == l.pipe.Openings() }

// Used reports whether the mirror was consulted since the last call.
func (l *Log) Used() bool { return l.used.Swap(false) }

// Reading is a look at the log that is on its way. Many may wait for it.
type Reading struct {
	log   *Log
	call  pipeline.Call
	asked moment
	ended atomic.Bool

	once sync.Once
	view *View
	err  error
}

// Read returns a reading that sees every Clear which has returned. It does not block.
// One that has yet to leave will do, so a batch of commands needs only one.
func (l *Log) Read() *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared == nil || !l.holds(l.shared.asked) || !l.shared.call.Waiting() {
		l.shared = l.begin()
	}
	return l.shared
}

// Mirror is Read for those who found no Current view. One that has left will do too.
func (l *Log) Mirror() *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shared == nil || l.shared.ended.Load() || !l.holds(l.shared.asked) {
		l.shared = l.begin()
	}
	return l.shared
}

func (l *Log) begin() *Reading {
	l.serial++
	r := &Reading{log: l, asked: moment{l.serial, l.doubts.Load(), l.pipe.Openings()}}
	r.call = l.pipe.Start(l.command())
	return r
}

// Clear returns the command that begins a new generation, and publishes the message.
func (l *Log) Clear(channel, message string) command.Command {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.command(channel, message)
}

// Cleared takes the reply to Clear, so that a log which goes back behind it is noticed.
func (l *Log) Cleared(reply rueidis.RedisResult) error {
	v, err := parseView(reply, moment{})
	if err == nil {
		l.adopt(v)
	}
	return err
}

func (l *Log) command(announcement ...string) command.Command {
	era := strconv.FormatUint(rand.Uint64()>>13, 36)
	return script.Call(l.keys, append([]string{era, strconv.FormatInt(l.seen, 10)}, announcement...)...)
}

// Ready waits for the reply, or returns false when ctx ends first.
func (r *Reading) Ready(ctx context.Context) bool { return r.call.Ready(ctx) }

// Wait returns what the reading found, within the pipeline's timeout, and brings the mirror up to it.
func (r *Reading) Wait() (*View, error) {
	r.once.Do(func() {
		defer r.ended.Store(true)
		r.view, r.err = parseView(r.call.Wait(context.Background()), r.asked)
		if r.err == nil {
			r.log.adopt(r.view)
		}
	})
	return r.view, r.err
}

// adopt keeps the view that was asked for last, since replies arrive in any order.
func (l *Log) adopt(v *View) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen = max(l.seen, v.position)
	if v.asked.serial > l.adopted {
		l.adopted = v.asked.serial
		l.latest.Store(v)
	}
}
