package main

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
)

// stream connects as a replica does, and sends on what r makes of the events.
func (f *follower) stream(ctx context.Context, flavor string, r *reader, changes chan<- change) error {
	cfg := f.db.cfg
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		// The server drops a replica when another comes with the same ID.
		ServerID: 1<<31 | rand.Uint32(),
		Flavor:   flavor,
		Host:     cfg.Addr, User: cfg.User, Password: cfg.Passwd, TLSConfig: cfg.TLS,
		Dialer:          dialOnce(cfg.Net, cfg.Addr),
		HeartbeatPeriod: f.heartbeat,
		ReadTimeout:     callTimeout,
		// Its own retry resumes in mid-statement, and does not notice a reset log.
		DisableRetrySync:    true,
		EventCacheCount:     256,
		RowsEventDecodeFunc: r.decodeRows,
		Logger:              slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	events, err := syncer.StartSync(gomysql.Position{Name: r.at.File, Pos: r.at.Offset})
	if err != nil {
		return streamError(err)
	}
	idle := idleCheck{db: f.db, grace: f.heartbeat / 2}
	for announced := false; ; {
		event, err := events.GetEvent(ctx)
		if err != nil {
			return streamError(err)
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
		if !announced {
			announced, f.hasRead = true, true
			f.logger.Info("following", "from", r.at.String(), "position_key", f.bookmark.key)
		}
		select {
		case changes <- r.take():
		case <-ctx.Done():
			return ctx.Err()
		}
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

func streamError(err error) error {
	if bad, ok := errors.AsType[*replication.EventError](err); ok {
		// Its text holds the event's rows.
		return fmt.Errorf("%w: a %s cannot be decoded", errLost, bad.Header.EventType)
	}
	if errorNumber(err) == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return needing("REPLICATION SLAVE", fmt.Errorf("read the log: %w", err))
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
