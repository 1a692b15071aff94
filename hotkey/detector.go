package hotkey

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/internal/token"
)

// Detector counts hits by key. It is safe for concurrent use.
//
// Counts can be too low, and light keys lose most. In a slice it counts 16,384 keys,
// remembers 2,048 and reports 256. It takes about 1.4 MB, or 30 MB with the longest
// keys, plus the keys that it remembers. When a frozen process wakes, its first hits may be missed.
type Detector struct {
	sketch  *sketch // the present slice
	verdict atomic.Pointer[verdict]

	cfg     Config
	logger  *slog.Logger
	fleet   *fleet // nil without a client
	changed service.Signal

	tooLong, turnedHot, redisErrors atomic.Int64
	shared                          atomic.Bool

	svc    *service.Service
	finish func(context.Context, int) error
}

// New checks the config and returns a Detector. It does not wait for Redis. With a
// nil client, or while Redis is down, it counts this process's hits alone.
func New(client rueidis.Client, cfg Config) (*Detector, error) {
	if err := cfg.complete(client != nil); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	d := &Detector{
		sketch: newSketch(), cfg: cfg, logger: settings.Logger(cfg.Logger, "hotkey", cfg.Name), changed: service.NewSignal(),
	}
	d.verdict.Store(&verdict{})
	source := metrics.Source[Stats]{Package: "hotkey", Name: cfg.Name, Stats: d.Stats, Describe: Stats.describe}
	d.svc = service.New()
	if err := metrics.Register(d.svc, cfg.MeterProvider, source); err != nil {
		return nil, errs.Wrap(ErrInvalid, err)
	}
	if client != nil {
		d.fleet = &fleet{cfg: &d.cfg, keys: keysOf(&cfg), instance: token.New(), Pipeline: pipeline.New(d.svc, pipeline.Config{
			Client: client, Timeout: cfg.RedisTimeout, Prefix: "hotkey:" + cfg.Name + ":", Logger: d.logger, NoBreaker: true,
		})}
	}
	var sliding, announcing service.Group
	s := d.newSlider()
	sliding.Go(s.run)
	announcing.Go(d.announce)

	d.finish = func(ctx context.Context, _ int) error {
		stuck := sliding.Wait(ctx) > 0
		d.verdict.Store(&verdict{})
		d.shared.Store(false)
		if stuck {
			return errors.New("hotkey: the last slice's counts were not shared, perhaps because the Logger blocks")
		}
		err := s.finish(ctx)
		if announcing.Wait(ctx) > 0 {
			err = errors.Join(err, errors.New("hotkey: a callback is still running"))
		}
		return err
	}
	return d, nil
}

// Record counts one hit. It makes no Redis call, and allocates nothing once its
// fixed set of buffers has grown to the keys' length; they start at 54 bytes. A key
// of more than 1,024 bytes is not counted.
func (d *Detector) Record(key string) {
	if len(key) > maxKeyBytes {
		d.tooLong.Add(1)
		return
	}
	d.sketch.record(key)
}

// IsHot reports whether a key is hot. It follows the hits within two slices.
func (d *Detector) IsHot(key string) bool {
	_, hot := d.verdict.Load().hot[key]
	return hot
}

// Top returns up to n of the 1,000 heaviest keys, hot or not, heaviest first. Its
// counts are those of the window that ended with the last slice.
func (d *Detector) Top(n int) []Entry {
	top := d.verdict.Load().top
	return slices.Clone(top[:min(max(n, 0), len(top))])
}

// Stats is a snapshot of one Detector.
type Stats struct {
	Hot         int64 // keys, now
	TurnedHot   int64 // times that a key did
	TooLong     int64 // hits that were not counted, for their key's length
	Shared      bool  // the counts include the other instances'
	RedisErrors int64 // slices for which they did not
}

// Stats returns the counts since New, and the present state.
func (d *Detector) Stats() Stats {
	return Stats{
		Hot: int64(len(d.verdict.Load().hot)), TurnedHot: d.turnedHot.Load(), TooLong: d.tooLong.Load(),
		Shared: d.shared.Load(), RedisErrors: d.redisErrors.Load(),
	}
}

// Close shares the last hits and stops the Detector's goroutines, within five seconds.
// It reports hits that Redis did not take, and a callback that has not returned, so
// do not call it from one. Afterwards no key is hot. The client stays open, and Close
// can be called twice.
func (d *Detector) Close() error { return d.svc.Close(service.Shutdown{Finish: d.finish}) }
