package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/examples/internal/wait"
)

const (
	// callTimeout bounds one call to Redis, and one short query.
	callTimeout = 5 * time.Second
	firstPause  = 50 * time.Millisecond
	longPause   = time.Second
)

// errLost means that the log cannot be read on from the saved position.
var errLost = errors.New("the saved position is gone")

// setupError is a problem that waiting does not cure. It ends the program.
type setupError struct{ error }

func isSetupError(err error) bool {
	_, is := errors.AsType[setupError](err)
	return is
}

// follower carries changes from one database to one Redis.
type follower struct {
	db        *database
	tables    []*table
	bookmark  bookmark
	again     time.Duration
	heartbeat time.Duration
	logger    *slog.Logger
	// hasRead is whether the log was ever reached. Until then an error is likelier
	// to be a wrong flag than an outage.
	hasRead bool
}

// follow runs until ctx ends, when it returns nil, or until the setup proves wrong.
func follow(ctx context.Context, client rueidis.Client, opts options, logger *slog.Logger) error {
	db, err := openDatabase(opts.mysql)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	f := &follower{db: db, bookmark: newBookmark(client, opts.mappings), again: opts.again, heartbeat: opts.heartbeat, logger: logger}
	for _, m := range opts.mappings {
		t, err := openTable(client, m, logger)
		if err != nil {
			return err
		}
		defer t.close()
		f.tables = append(f.tables, t)
	}
	if err := f.keepTrying(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// keepTrying treats every failure as it would a crash: it drops the work in hand
// and starts again from the saved position.
func (f *follower) keepTrying(ctx context.Context) error {
	var lost error
	var logged string
	for pause := firstPause; ; pause = min(2*pause, longPause) {
		began := time.Now()
		err := f.attempt(ctx, lost)
		if time.Since(began) > callTimeout+longPause {
			pause, logged = firstPause, ""
		}
		switch lost = nil; {
		case errors.Is(err, errLost):
			lost = err
		case isSetupError(err) || !f.hasRead || ctx.Err() != nil:
			return err
		case err.Error() != logged:
			logged = err.Error()
			f.logger.Warn("interrupted; will resume from the saved position", "error", err)
		}
		if !wait.For(ctx, pause) {
			return ctx.Err()
		}
	}
}

// attempt follows the log until something fails. With no saved position, or a
// lost one, it starts at the log's end and gives up all that is cached.
func (f *follower) attempt(ctx context.Context, lost error) error {
	from, err := f.bookmark.load(ctx)
	if err != nil {
		return err
	}
	server, err := f.inspect(ctx)
	if err != nil {
		return err
	}
	r := newReader(f.tables, from)
	switch {
	case lost != nil:
		r.skipTo(server.end, lost.Error())
	case from == position{}:
		r.skipTo(server.end, "there is no saved position")
	}

	group, ctx := errgroup.WithContext(ctx)
	changes, waiting := make(chan change, 64), newDelayLine()
	group.Go(func() error { return f.stream(ctx, server.flavor, r, changes) })
	group.Go(func() error { return f.firstPass(ctx, changes, waiting) })
	group.Go(func() error { return f.secondPass(ctx, waiting) })
	return group.Wait()
}

// inspect checks the server's settings and the tables.
func (f *follower) inspect(ctx context.Context) (serverState, error) {
	server, err := f.db.state(ctx)
	if err != nil {
		return server, err
	}
	for _, t := range f.tables {
		if err := server.logs(t.schema); err != nil {
			return server, err
		}
		if f.hasRead {
			continue // a later change to the table is in the log
		}
		if setting := server.filteredBy(); setting != "" {
			f.logger.Warn("the log does not show TRUNCATE or ALTER from a session whose default database it leaves out",
				"table", t.String(), "setting", setting)
		}
		if err := f.db.checkTable(ctx, t.mapping); err != nil {
			return server, err
		}
		cascades, err := f.db.cascades(ctx, t.mapping)
		if err != nil {
			return server, err
		}
		if cascades {
			f.logger.Warn("a foreign key cascades into the table, and the log does not show those changes", "table", t.String())
		}
	}
	return server, nil
}
