// Package invalidation carries invalidations between the instances of a cache. It
// sends this instance's to Redis, retries those that Redis has not confirmed, repeats
// them for InvalidateAgain, and receives those of the others.
package invalidation

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/remote"
	"github.com/shopcache/shopcache/cache/internal/report"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// Filter takes the keys of rows that may be new.
type Filter interface {
	Add(ctx context.Context, keys ...string) error
}

// Config describes a Bus.
type Config struct {
	Name   string
	Keys   entry.Keyspace
	Redis  *remote.Redis
	Report *report.Reporter
	Filter Filter        // may be nil
	Again  time.Duration // 0 repeats nothing
	Abroad Abroad
}

// Bus is one instance's end of a cache's invalidations.
type Bus struct {
	cfg        Config
	svc        *service.Service
	receiver   Receiver
	subscriber *link.Subscriber
	pending    *pending
	repeats    repeats
	arrivals   arrivals
	relays     *relays
}

// New returns a Bus that is of no use before Start.
func New(owner *service.Service, cfg Config) *Bus {
	all := cfg.Keys.Prefix()
	return &Bus{
		cfg: cfg, svc: owner, pending: newPending(all), relays: newRelays(all),
		repeats: repeats{delay: cfg.Again, all: all, changed: service.NewSignal()}, arrivals: arrivals{added: service.NewSignal()},
	}
}

// Start tells the receiver of every invalidation, this instance's included, until the owner stops.
func (b *Bus) Start(receiver Receiver) {
	b.receiver = receiver
	b.subscriber = b.cfg.Redis.Link().Subscribe(b.svc, link.Listener{
		Channel: b.cfg.Keys.Channel(), Prefix: b.cfg.Keys.Prefix(), OnMessage: b.onMessage, OnState: b.onState, Logger: b.cfg.Report.Logger,
	})
	trouble := &service.Trouble{Logger: b.cfg.Report.Logger, Begins: "invalidations are pending", Ends: "pending invalidations were delivered"}
	b.svc.Retry(b.pending.added, trouble, b.pending.some.Load, b.deliver)
	trouble = &service.Trouble{Logger: b.cfg.Report.Logger, Begins: "an older release's invalidations cannot be passed on", Ends: "an older release's invalidations were passed on"}
	b.svc.Retry(b.relays.added, trouble, b.relays.waiting, b.relay)
	if b.cfg.Filter != nil {
		b.svc.Go(func() { b.filterArrivals(b.svc.Stopping) })
	}
	if b.cfg.Again > 0 {
		b.svc.Go(func() { b.sendRepeats(b.svc.Stopping) })
	}
}

// IsPending reports whether Redis may still hold an invalidated value for the id.
func (b *Bus) IsPending(id string) bool { return b.pending.covers(id, b.cfg.Redis.Openings()) }

// AnyPending reports whether any invalidation is pending.
func (b *Bus) AnyPending() bool { return b.pending.some.Load() }

// Backlog is what a Bus has yet to send.
type Backlog struct {
	Keys    int  // that Redis has not confirmed
	Clear   bool // of all keys or of a prefix
	Repeats int
}

// Backlog returns what is left to send.
func (b *Bus) Backlog() Backlog {
	// In this order: a repeat that fails is pending before it leaves the queue.
	left := Backlog{Repeats: b.repeats.size()}
	left.Keys, left.Clear = b.pending.size()
	return left
}

// Close closes the owner, with begin as its first step. It delivers the backlog
// once the running calls have ended, and says what was left.
func (b *Bus) Close(begin func()) error {
	repeatBy := time.Now().Add(repeatsWithin)
	return b.svc.Close(service.Shutdown{
		Begin:  begin,
		Finish: func(ctx context.Context, _ int) error { return b.flush(ctx, repeatBy) },
	})
}

func (b *Bus) flush(ctx context.Context, repeatBy time.Time) error {
	early := b.repeats.hurry(repeatBy)
	service.Until(ctx, func() bool { return b.Backlog() == Backlog{} && !b.cfg.Abroad.Owed() })

	switch left := b.Backlog(); {
	case left.Clear:
		return errs.Wrapf(cacheerr.ErrPending, "%s closed with a Clear undelivered", b.cfg.Name)
	case left.Keys > 0:
		return errs.Wrapf(cacheerr.ErrPending, "%s closed with %d keys undelivered", b.cfg.Name, left.Keys)
	case early > 0 || left.Repeats > 0:
		return errs.Wrapf(cacheerr.ErrPending, "%s closed before %d repeats were due", b.cfg.Name, max(early, left.Repeats))
	case b.cfg.Abroad.Owed():
		return errs.Wrapf(cacheerr.ErrPending, "%s closed before a region had caught up; the next instance with Regions clears it", b.cfg.Name)
	}
	return nil
}
