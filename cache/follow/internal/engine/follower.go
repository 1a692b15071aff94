package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/metrics"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
)

const (
	// MaxAgain is the limit of Config.InvalidateAgain.
	MaxAgain  = 10 * time.Minute
	maxTables = 1000
)

// Kind describes one of the two followers.
type Kind struct {
	// Again is the default of Config.InvalidateAgain.
	Again time.Duration
	// Unnamed lets Config.Name be empty.
	Unnamed bool
	// Connect reads an address, and does not wait for the server. Its errors start
	// with field, which is what the user knows the address as.
	Connect func(field, address, name string) (Database, error)
}

// Follower implements follow.Follower.
type Follower struct {
	// Tables are in the order of the Config.
	Tables   []*Table
	Bookmark Bookmark
	// Broken gets the first ErrSetup that turns up after the start.
	Broken chan error

	cfg     follow.Config
	db      Database
	svc     *service.Service
	courier *courier.Courier
	logger  *slog.Logger
	counts  counts

	mu       sync.Mutex
	problems map[*Table]string // under nil, the server's
}

// Open is the Open of both modules.
func (k Kind) Open(ctx context.Context, client rueidis.Client, address string, cfg follow.Config) (follow.Follower, error) {
	if err := settings.Name("Name", cfg.Name); err != nil {
		return nil, errs.Wrap(follow.ErrInvalid, err)
	}
	db, err := k.Connect("the address", address, cfg.Name)
	if err != nil {
		return nil, errs.Wrap(follow.ErrInvalid, err)
	}
	f, err := k.Start(ctx, client, db, cfg)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return f, nil
}

// Start checks the config and the database, and begins to follow. If it succeeds, Close closes db.
func (k Kind) Start(ctx context.Context, client rueidis.Client, db Database, cfg follow.Config) (*Follower, error) {
	f := &Follower{
		cfg: cfg, db: db, logger: settings.Logger(cfg.Logger, "follower", cfg.Name),
		Broken: make(chan error, 1), problems: map[*Table]string{},
	}
	if err := f.complete(client, k); err != nil {
		return nil, errs.Wrap(follow.ErrInvalid, err)
	}
	switch err := db.Check(ctx, f.Tables, f.logger); {
	case errors.Is(err, errs.ErrInvalid):
		return nil, err
	case err != nil:
		return nil, errs.Wrap(follow.ErrUnavailable, err)
	}
	f.Bookmark = Bookmark{client, bookmarkKey(cfg.Name, f.Tables), f.cfg.RedisTimeout}
	f.svc = service.New()
	source := metrics.Source[follow.Stats]{Package: "follow", Name: cfg.Name, Stats: f.Stats, Describe: describe}
	if err := metrics.Register(f.svc, cfg.MeterProvider, source); err != nil {
		return nil, errors.Join(errs.Wrap(follow.ErrInvalid, err), f.Close())
	}
	f.courier = courier.New(f.svc, client, courier.Config{RedisTimeout: f.cfg.RedisTimeout, MinReplicas: cfg.MinReplicas, Logger: cfg.Logger})
	f.svc.Go(func() {
		defer db.Close()
		f.keepTrying(f.svc.Closing)
	})
	return f, nil
}

// complete fills in the defaults and checks every field.
func (f *Follower) complete(client rueidis.Client, k Kind) error {
	cfg := &f.cfg
	problems := []error{
		settings.MinReplicas(cfg.MinReplicas),
		settings.Duration("RedisTimeout", &cfg.RedisTimeout, 5*time.Second),
		settings.Duration("InvalidateAgain", &cfg.InvalidateAgain, k.Again),
	}
	if client == nil {
		problems = append(problems, settings.ErrNoClient)
	}
	if cfg.InvalidateAgain > MaxAgain {
		problems = append(problems, fmt.Errorf("the delay InvalidateAgain is %v; the limit is %v", cfg.InvalidateAgain, MaxAgain))
	}
	if n := len(cfg.Tables); n == 0 || n > maxTables {
		return errors.Join(append(problems, fmt.Errorf("there are %d Tables, and must be 1 to %d", n, maxTables))...)
	}
	for i, each := range cfg.Tables {
		t, err := newTable(each)
		if err != nil {
			problems = append(problems, fmt.Errorf("index %d of Tables, %q: %w", i, each.Name, err))
		}
		f.Tables = append(f.Tables, t)
	}
	return errors.Join(problems...)
}

// note takes the result of checking a table, or with nil the server. It logs a problem once.
func (f *Follower) note(t *Table, problem error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case problem == nil:
		delete(f.problems, t)
	case f.problems[t] != problem.Error():
		f.problems[t] = problem.Error()
		f.logger.Error("the database needs mending", "error", problem)
		select {
		case f.Broken <- problem:
		default:
		}
	}
}

func (f *Follower) forgetProblems() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.problems)
}

// Close leaves what Redis has not confirmed: it lies after the saved position.
func (f *Follower) Close() error { return f.svc.Close(service.Shutdown{}) }
