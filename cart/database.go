package cart

import (
	"context"
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/internal/batch"
)

// databaseBatch is the most carts in one call of the Database.
const databaseBatch = 500

// newLoadQueue lets restores share queries, and keeps a wiped Redis from flooding the database.
func (s *Store) newLoadQueue() *batch.Queue[string, Record] {
	return batch.New(batch.Config[string, Record]{
		Send: s.loadRecords, Timeout: s.cfg.DatabaseTimeout, Senders: &s.running,
		MaxWeight: databaseBatch, Eager: 4, MaxInFlight: 8, MaxWaiting: 128,
	})
}

// load returns an owner's cart from the database, as text for Redis.
func (s *Store) load(ctx context.Context, owner string) (string, error) {
	record, err := s.loading.Add(owner, 1).Wait(ctx)
	if err != nil {
		s.counters.loadErrors.Add(1)
		return "", fmt.Errorf("restoring the cart from the database: %w", err)
	}
	if record.Data == "" {
		return noCart(min(max(record.Version, 0), maxStamp)), nil
	}
	if _, ok := parseCart(record.Data); !ok {
		return "", fmt.Errorf("%w (in the database)", s.unreadable())
	}
	s.counters.restored.Add(1)
	return record.Data, nil
}

// loadRecords returns a record for each owner, and the zero Record for one that has none.
func (s *Store) loadRecords(ctx context.Context, owners []string) ([]Record, error) {
	var found []Record
	err := s.callDatabase(ctx, func(ctx context.Context) (err error) {
		found, err = s.cfg.Database.Load(ctx, slices.Compact(slices.Sorted(slices.Values(owners))))
		return err
	})
	if err != nil {
		return nil, err
	}
	byOwner := make(map[string]Record, len(found))
	for _, record := range found {
		byOwner[record.Owner] = record
	}
	records := make([]Record, len(owners))
	for i, owner := range owners {
		records[i] = byOwner[owner]
	}
	return records, nil
}

func (s *Store) saveRecords(ctx context.Context, records []Record) error {
	err := s.callDatabase(ctx, func(ctx context.Context) error { return s.cfg.Database.Save(ctx, slices.Clone(records)) })
	if err != nil {
		s.counters.saveErrors.Add(1)
		return fmt.Errorf("saving to the database: %w", err)
	}
	s.counters.saved.Add(int64(len(records)))
	return nil
}

// callDatabase returns by DatabaseTimeout even if the call does not, and turns its panic into an error.
func (s *Store) callDatabase(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.DatabaseTimeout)
	defer cancel()
	answered := make(chan error, 1)
	s.running.Go(func() {
		defer func() {
			if r := recover(); r != nil {
				answered <- fmt.Errorf("panic in the Database: %v", r)
			}
		}()
		answered <- call(ctx)
	})
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
