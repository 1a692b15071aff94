package cart

import (
	"cmp"
	"context"
	"time"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

// Flush returns once the database has every change that was made before the call,
// on any instance. Otherwise it returns ErrPending. It gives up once 1,000 calls of Save
// in a row have failed, or failures have taken DatabaseTimeout. Without a Database it does nothing.
func (s *Store) Flush(ctx context.Context) (err error) {
	if !s.svc.Enter() {
		return ErrClosed
	}
	defer s.leave(ctx, &err)
	if s.cfg.Database == nil {
		return nil
	}
	ctx, cancel := service.Either(ctx, s.svc.Stopping)
	defer cancel()
	return s.flush(ctx)
}

func (s *Store) flush(ctx context.Context) error {
	d := s.newDrain(noClaim, fullPatience)
	err := d.run(ctx)
	if err == nil && len(d.deferred) > 0 {
		// The drain counted its way past the suspects. If another instance saved one of
		// them meanwhile, it counted past a cart that it never saw, so look once more.
		err = s.newDrain(noClaim, fullPatience).walk(ctx, false)
	}
	_, _ = s.count(ctx) // only for Stats and the message
	if carts := s.backlog(); err != nil && carts > 0 {
		return errs.Wrapf(ErrPending, "about %d carts: %w", carts, err)
	}
	return errs.Wrap(ErrPending, err) // without Redis, a count of none may be out of date
}

// keepFlushing reports two kinds of trouble apart, so that a cart which the database
// refuses for good does not hide an outage.
func (s *Store) keepFlushing(ctx context.Context) {
	all := service.Trouble{Logger: s.logger, Begins: "carts cannot be saved; they wait in Redis", Ends: "carts are being saved again"}
	some := service.Trouble{Logger: s.logger, Begins: "some carts cannot be saved; they wait in Redis", Ends: "the carts that waited are saved"}
	for outage := false; service.Sleep(ctx, s.cfg.FlushEvery); {
		d := s.newDrain(claimMillis, roundPatience)
		err := d.run(ctx)
		if panicked(err) {
			continue // it was logged where it happened
		}
		if err != nil && !isPartial(err) {
			outage = true
			all.Note(ctx, err)
			continue
		}
		// A round that left partitions to other instances knows nothing about their carts.
		clean := err == nil && !d.passedOver
		if clean || d.worked() {
			outage = false
			all.Note(ctx, nil)
		}
		if clean || err != nil && !outage {
			some.Note(ctx, err)
		}
	}
}

// keepCounting keeps the backlog in Stats current while the flusher waits for the database.
func (s *Store) keepCounting(ctx context.Context) {
	for service.Sleep(ctx, min(s.cfg.FlushEvery, time.Second)) {
		_, _ = s.count(ctx) // the flusher reports trouble with Redis
	}
}

// count reads the size of each partition's backlog, for the caller and for Stats.
func (s *Store) count(ctx context.Context) (sizes [partitionCount]int64, failed error) {
	var calls [partitionCount]pipeline.Call
	for i := range calls {
		calls[i] = s.redis.Start(command.Command{Name: "ZCARD", Keys: []string{s.keys.partitions[i].unsaved}})
	}
	for i, call := range calls {
		size, err := call.Wait(ctx).AsInt64()
		failed = cmp.Or(failed, err)
		if err == nil {
			sizes[i] = size
			s.keys.partitions[i].backlog.Store(size)
		}
	}
	return sizes, failed
}
