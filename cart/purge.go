package cart

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

// keepPurging has a Database that can do so delete the rows that are past MaxAge.
func (s *Store) keepPurging(ctx context.Context) {
	table, ok := s.cfg.Database.(Purger)
	if !ok {
		return
	}
	trouble := service.Trouble{Logger: s.logger, Begins: "old rows cannot be purged from the database", Ends: "old rows are being purged again"}
	turn := s.newTurn("purge")
	for pause := time.Second; service.Sleep(ctx, pause); pause = sweepEvery {
		if err := s.purge(ctx, table, turn); !errors.Is(err, errOthersTurn) {
			trouble.Note(ctx, err)
		}
	}
}

func (s *Store) purge(ctx context.Context, table Purger, turn turn) error {
	now, err := s.earlierClock(ctx)
	if err != nil {
		return err
	}
	for purged := databaseBatch; purged >= databaseBatch; {
		if err := turn.hold(ctx, sweepEvery); err != nil {
			return err
		}
		err := s.callDatabase(ctx, "Database.Purge", func(ctx context.Context) (err error) {
			purged, err = table.Purge(ctx, now.Add(-s.cfg.MaxAge), databaseBatch)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// earlierClock returns the earlier of Redis's time, which dates the rows, and this
// process's. One clock that runs ahead must not delete carts that are still alive.
func (s *Store) earlierClock(ctx context.Context) (time.Time, error) {
	p := &s.keys.partitions[0]
	listNone := claimScript.Call([]string{p.unsaved, p.claim}, "0", "1", "0", noClaim)
	parts, err := s.redis.Do(ctx, listNone).ToArray()
	if len(parts) != 2 {
		return time.Time{}, cmp.Or(err, s.unreadable())
	}
	micros, err := parts[0].AsInt64()
	return time.UnixMicro(min(micros, time.Now().UnixMicro())), err
}
