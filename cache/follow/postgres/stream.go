package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// senderTimeout is how long each side waits to hear from the other.
	senderTimeout = 15 * time.Second
	// reportEvery is how often the slot is told the position.
	reportEvery = 250 * time.Millisecond
	// lookEvery is how often the catalog is read.
	lookEvery = time.Second
)

var errSlotAhead = errors.New("the slot does not go on from the saved position")

// stream is one connection to the slot. Only one goroutine may use that, so it reports the position between its waits.
type stream struct {
	db      *database
	conn    *pgconn.PgConn
	feed    *engine.Feed
	reader  *reader
	catalog atomic.Pointer[catalog] // the latest

	heard time.Time
}

func (d *database) Stream(ctx context.Context, feed *engine.Feed) error {
	first, err := d.catalog(ctx, feed.Tables...)
	if err != nil {
		return err
	}
	if err := errors.Join(d.checkStandbys(first.Standbys), d.checkPublication(first.Publication, feed.Tables...)); err != nil {
		return engine.Setupf("%w", err)
	}
	conn, err := d.replicate(ctx)
	if err != nil {
		return err
	}
	s := &stream{db: d, conn: conn, feed: feed}
	defer s.close(ctx)
	s.catalog.Store(first)
	if err := s.start(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.watchCatalog(ctx) })
	group.Go(func() (err error) {
		defer service.Recover(&err, "reading the stream")
		return s.read(ctx)
	})
	return group.Wait()
}

// start takes the slot, and only then compares it with the saved position, so that neither can move meanwhile.
func (s *stream) start(ctx context.Context) error {
	d := s.db
	made, err := d.ensureSlot(ctx, s.conn, s.feed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, senderTimeout)
	defer cancel()
	system, err := pglogrepl.IdentifySystem(ctx, s.conn)
	if err != nil {
		return d.streamError(err)
	}
	options := pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names '" + d.name + "'"}}
	if err := pglogrepl.StartReplication(ctx, s.conn, d.name, 0, options); err != nil {
		return d.streamError(err)
	}
	held, err := d.slot(ctx)
	if err != nil {
		return err
	}
	saved, err := engine.Load[position](ctx, s.feed.Bookmark)
	if err != nil {
		return err
	}
	s.reader = newReader(s.feed.Tables, position{system.SystemID, held.confirmed, saved.Shapes})
	s.feed.Started(s.reader.at)
	switch {
	case s.feed.Lost != nil:
		return s.giveUp(ctx, s.feed.Lost)
	case made:
		return s.giveUp(ctx, errors.New("the slot is new, so there is no saved position"))
	case saved == position{}:
		return s.giveUp(ctx, engine.ErrNoPosition)
	case saved.System != system.SystemID || saved.LSN < held.confirmed || saved.LSN > system.XLogPos:
		return s.giveUp(ctx, errSlotAhead)
	}
	return nil
}

// giveUp clears all caches.
func (s *stream) giveUp(ctx context.Context, cause error) error {
	s.reader.learn(s.catalog.Load())
	return s.clear(ctx, cause, s.feed.Tables)
}

// clear clears the tables' caches. The stream may lack what a running transaction has written: its
// commit is from before the slot's start and does not show yet, or it wrote while the table was not
// published. So if any is running, it clears again when those have ended. Only that carries a position.
func (s *stream) clear(ctx context.Context, cause error, tables []*engine.Table) error {
	running, err := s.db.running(ctx)
	if err != nil {
		return err
	}
	if running != (engine.Commit{}) {
		var atOnce engine.Change
		atOnce.AddWhole(cause, tables...)
		if err := s.send(ctx, atOnce); err != nil {
			return err
		}
	}
	last := engine.Change{Commit: running, UpTo: s.reader.at}
	last.AddWhole(cause, tables...)
	return s.send(ctx, last)
}

// watchCatalog skips a look that fails, as each can for as long as an ALTER locks any published table.
// The other tables' rows must go on being invalidated, and a later look finds what has changed.
func (s *stream) watchCatalog(ctx context.Context) error {
	trouble := service.TroubleWith(s.db.logger, "looking for changed table definitions")
	for {
		s.feed.Retains(s.catalog.Load().Retained)
		if !service.Sleep(ctx, lookEvery) {
			return ctx.Err()
		}
		c, err := s.db.catalog(ctx, s.feed.Tables...)
		trouble.Note(ctx, err)
		if err != nil {
			continue
		}
		if err := s.db.checkStandbys(c.Standbys); err != nil {
			return engine.Setupf("%w", err)
		}
		s.catalog.Store(c)
	}
}

func (s *stream) read(ctx context.Context) error {
	for s.heard = time.Now(); ; {
		if reshaped := s.reader.learn(s.catalog.Load()); len(reshaped) > 0 {
			if err := s.clear(ctx, errReshaped, reshaped); err != nil {
				return err
			}
		}
		if err := s.readAWhile(ctx); err != nil {
			return err
		}
		if time.Since(s.heard) > 2*senderTimeout {
			return errors.New("the server has gone silent")
		}
		if err := s.report(); err != nil {
			return err
		}
	}
}

// readAWhile reads until the next report is due.
func (s *stream) readAWhile(ctx context.Context) error {
	while, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	for while.Err() == nil {
		message, err := s.conn.ReceiveMessage(while)
		if pgconn.Timeout(err) && while.Err() != nil {
			break
		}
		if err != nil {
			return s.db.streamError(err)
		}
		ready, err := s.handle(message)
		if err == nil && ready {
			err = s.send(ctx, s.reader.take())
		}
		if err != nil {
			return err
		}
		s.heard = time.Now()
	}
	return ctx.Err()
}

// handle reports whether the reader has a change to take.
func (s *stream) handle(message pgproto3.BackendMessage) (ready bool, err error) {
	switch m := message.(type) {
	case *pgproto3.ErrorResponse:
		return false, s.db.streamError(pgconn.ErrorResponseToPgError(m))
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return false, errors.New("the server has ended the stream")
	case *pgproto3.CopyData:
		return s.reader.read(m.Data)
	}
	return false, nil
}

// send goes on reporting while it waits, or the server would hang up.
func (s *stream) send(ctx context.Context, c engine.Change) error {
	for {
		select {
		case s.feed.Changes <- c:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(reportEvery):
			if err := s.report(); err != nil {
				return err
			}
		}
	}
}

// report lets the server drop the WAL that is dealt with. A position of zero moves nothing.
func (s *stream) report() error {
	done, _ := s.feed.Done().(position)
	if err := s.conn.Conn().SetWriteDeadline(time.Now().Add(senderTimeout)); err != nil {
		return err
	}
	status := pglogrepl.StandbyStatusUpdate{WALWritePosition: done.LSN, ReplyRequested: time.Since(s.heard) > lookEvery}
	if err := pglogrepl.SendStandbyStatusUpdate(context.Background(), s.conn, status); err != nil {
		return fmt.Errorf("report the position: %w", err)
	}
	return nil
}

func (s *stream) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.conn.Close(ctx) // the socket is closed whatever it returns
}
