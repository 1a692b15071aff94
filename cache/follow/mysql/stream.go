package mysql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

// Stream starts at the log's end if there is no position to go on from, and gives up all that is cached.
func (d *database) Stream(ctx context.Context, feed *engine.Feed) error {
	from, err := engine.Load[position](ctx, feed.Bookmark)
	if err != nil {
		return err
	}
	server, err := d.state(ctx)
	if err != nil {
		return err
	}
	if err := server.logs(feed.Tables); err != nil {
		return err
	}
	if server.gtids {
		if server.unfinished, err = d.unfinished(ctx); err != nil {
			return err
		}
	}
	for _, t := range feed.Tables { // another follower may have dealt with an ALTER since they were last read
		if err := d.loadReach(ctx, t); err != nil {
			return err
		}
	}
	r := newReader(feed.Tables, &d.reaches, server, from)
	switch {
	case feed.Lost != nil:
		r.skipTo(server, feed.Lost)
	case from.File == "" || from.Origin == origin{}:
		r.skipTo(server, engine.ErrNoPosition)
	}
	return d.readLog(ctx, server, r, feed)
}

// readLog sends on what r makes of the events.
func (d *database) readLog(ctx context.Context, server serverState, r *reader, feed *engine.Feed) error {
	syncer := replication.NewBinlogSyncer(d.syncerConfig(server, r.decodeRows))
	defer syncer.Close()
	events, err := syncer.StartSync(gomysql.Position{Name: r.at.File, Pos: r.at.Offset})
	if err != nil {
		return d.streamError(err)
	}
	d.horizon.restart()
	idle := idleCheck{db: d, grace: d.heartbeat / 2}
	for announced := false; ; {
		event, err := events.GetEvent(ctx)
		if err != nil {
			return d.streamError(err)
		}
		if err := idle.observe(ctx, event, r.at.File); err != nil {
			return err
		}
		ready, err := r.read(event)
		if err != nil {
			return err
		}
		if !ready {
			continue
		}
		d.horizon.pass(r.commit, r.at)
		if !announced {
			announced = true
			feed.Started(r.at)
		}
		select {
		case feed.Changes <- r.take():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// probe checks that the user may read the log.
func (d *database) probe(ctx context.Context, server serverState) error {
	syncer := replication.NewBinlogSyncer(d.syncerConfig(server, func(*replication.RowsEvent, []byte) error { return nil }))
	defer syncer.Close()
	events, err := syncer.StartSync(gomysql.Position{Name: server.end.File, Pos: server.end.Offset})
	if err == nil {
		_, err = events.GetEvent(ctx)
	}
	if err != nil {
		return d.streamError(err)
	}
	return nil
}

// syncerConfig is for connecting as a replica does.
func (d *database) syncerConfig(server serverState, decodeRows func(*replication.RowsEvent, []byte) error) replication.BinlogSyncerConfig {
	cfg := d.cfg
	return replication.BinlogSyncerConfig{
		// The server drops a replica when another comes with the same ID.
		ServerID: 1<<31 | rand.Uint32(),
		Flavor:   server.flavor,
		Host:     cfg.Addr, User: cfg.User, Password: cfg.Passwd, TLSConfig: cfg.TLS,
		Dialer:          dialOnce(cfg.Net, cfg.Addr),
		HeartbeatPeriod: d.heartbeat,
		ReadTimeout:     engine.QueryTimeout,
		// Its own retry resumes in mid-statement, and does not notice a reset log.
		DisableRetrySync:        true,
		EventCacheCount:         256,
		RowsEventDecodeFunc:     decodeRows,
		TimestampStringLocation: time.UTC,
		Logger:                  slog.New(slog.DiscardHandler),
	}
}

// idleCheck finds out whether a stream with no events is really at the log's end.
// After RESET MASTER, MariaDB leaves it on the deleted file, and goes on sending heartbeats.
type idleCheck struct {
	db *database
	// grace lets pass the old heartbeats that pile up, ahead of later events, while Redis is slow.
	grace  time.Duration
	behind time.Time // since when, with nothing but heartbeats; zero if it is not
}

func (c *idleCheck) observe(ctx context.Context, event *replication.BinlogEvent, file string) error {
	if _, heartbeat := event.Event.(*replication.HeartbeatEvent); !heartbeat {
		c.behind = time.Time{}
		return nil
	}
	if !c.behind.IsZero() {
		if time.Since(c.behind) < c.grace {
			return nil
		}
		return errors.New("the log has moved, and the server sends none of it")
	}
	server, err := c.db.state(ctx)
	if server.end.File != file || server.end.Offset != event.Header.LogPos {
		c.behind = time.Now()
	}
	return err
}

func (d *database) streamError(err error) error {
	if bad, ok := errors.AsType[*replication.EventError](err); ok {
		// Its text holds the event's rows.
		return fmt.Errorf("%w: a %s cannot be decoded", engine.ErrLost, bad.Header.EventType)
	}
	if errorNumber(err) == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return fmt.Errorf("%w: %w", engine.ErrLost, err)
	}
	return d.needing("REPLICATION SLAVE ON *.*", fmt.Errorf("read the log: %w", err))
}

// dialOnce refuses a second connection. The syncer's Close would use it to KILL
// the first by its number, which after a restart of the server is someone else's.
func dialOnce(network, address string) func(context.Context, string, string) (net.Conn, error) {
	dialed := false
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		if dialed {
			return nil, net.ErrClosed
		}
		dialed = true
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}
