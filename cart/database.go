package cart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// databaseBatch is the most carts in one call of the Database.
	databaseBatch = 500
	// panicPause is how long the Database must go without a panic for the next to be logged.
	panicPause = time.Minute
)

var errOtherOwner = errors.New("the Database returned the row of an owner that is spelled differently; " +
	"it must compare owners byte for byte")

// loaded is what the database said about one owner. With no row, the Record is zero.
type loaded struct {
	Record
	err error
}

// newLoadQueue lets restores share queries, and keeps a wiped Redis from flooding the database.
func (s *Store) newLoadQueue() *batch.Queue[string, loaded] {
	send := func(ctx context.Context, owners []string) ([]loaded, error) {
		ctx, cancel := service.Either(ctx, s.svc.Stopping)
		defer cancel()
		return s.loadRecords(ctx, s.newBudget(loadPatience), owners), nil
	}
	return batch.New(batch.Config[string, loaded]{
		Send: send, Timeout: s.cfg.DatabaseTimeout, Senders: s.svc,
		MaxWeight: databaseBatch, Eager: 4, MaxInFlight: 8, MaxWaiting: 128,
	})
}

// load returns an owner's cart from the database, as text for Redis.
func (s *Store) load(ctx context.Context, owner string) (string, error) {
	row, err := s.loading.Add(owner, 1).Wait(ctx)
	if err == nil {
		err = row.err
	}
	if err != nil {
		if ctx.Err() == nil {
			s.counters.loadErrors.Add(1)
		}
		return "", fmt.Errorf("restoring the cart from the database: %w", err)
	}
	if row.Data == "" {
		return noCart(min(max(row.Version, 0), maxStamp)), nil
	}
	if _, ok := parseCart(row.Data); !ok {
		return "", fmt.Errorf("%w (in the database)", s.unreadable())
	}
	s.counters.restored.Add(1)
	return row.Data, nil
}

// loadRecords returns a result for each owner. An owner whom the database refuses fails alone.
func (s *Store) loadRecords(ctx context.Context, b *budget, owners []string) []loaded {
	byOwner := make(map[string]loaded, len(owners))
	load := func(part []string) error {
		found, err := s.callLoad(ctx, part)
		if err == nil {
			matchRows(byOwner, part, found)
		}
		return err
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(owners)))
	isolate(ctx, b, distinct, load, func(owner string, err error) { byOwner[owner] = loaded{err: err} })

	results := make([]loaded, len(owners))
	for i, owner := range owners {
		result, reached := byOwner[owner]
		if !reached {
			result.err = b.gaveUp
		}
		results[i] = result
	}
	return results
}

// matchRows gives each owner its row. A column that ignores case or trailing spaces
// answers "ada" with the row of "Ada". To take that for no row would let the next
// save overwrite the other's cart, so it is an error.
func matchRows(results map[string]loaded, owners []string, rows []Record) {
	loosely := func(owner string) string { return strings.ToLower(strings.TrimRight(owner, " ")) }
	exact := make(map[string]Record, len(rows))
	unasked := map[string]bool{}
	for _, row := range rows {
		exact[row.Owner] = row
		if !slices.Contains(owners, row.Owner) {
			unasked[loosely(row.Owner)] = true
		}
	}
	for _, owner := range owners {
		row, found := exact[owner]
		if !found && unasked[loosely(owner)] {
			results[owner] = loaded{err: errOtherOwner}
		} else {
			results[owner] = loaded{Record: row}
		}
	}
}

// callLoad returns copies, since a Database may scan rows into buffers that it uses again.
func (s *Store) callLoad(ctx context.Context, owners []string) ([]Record, error) {
	owners = slices.Clone(owners)
	var copies []Record
	err := s.callDatabase(ctx, "Database.Load", func(ctx context.Context) error {
		found, err := s.cfg.Database.Load(ctx, owners)
		for _, row := range found {
			copies = append(copies, Record{Owner: strings.Clone(row.Owner), Version: row.Version, Data: strings.Clone(row.Data)})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return copies, nil
}

// callSave gives the Database a slice of its own.
func (s *Store) callSave(ctx context.Context, carts []*unsaved) error {
	records := make([]Record, len(carts))
	for i, cart := range carts {
		records[i] = cart.record
	}
	// One order for all instances keeps their transactions from deadlocking.
	slices.SortFunc(records, func(a, b Record) int { return strings.Compare(a.Owner, b.Owner) })
	err := s.callDatabase(ctx, "Database.Save", func(ctx context.Context) error { return s.cfg.Database.Save(ctx, records) })
	if err != nil {
		if ctx.Err() == nil {
			s.counters.saveErrors.Add(1)
		}
		return fmt.Errorf("saving to the database: %w", err)
	}
	s.counters.saved.Add(int64(len(carts)))
	return nil
}

// callDatabase returns by DatabaseTimeout even if the call does not, and turns its panic into an error.
func (s *Store) callDatabase(ctx context.Context, method string, call func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.DatabaseTimeout)
	defer cancel()
	guarded := func() (err error) {
		defer service.Recover(&err, method)
		return call(ctx)
	}
	answered := make(chan error, 1)
	s.svc.Go(func() {
		err := guarded()
		s.logPanic(method, err)
		answered <- err
	})
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// logPanic logs the first of a method's panics that follow each other closely. A
// call that works does not end the series, since one cart may be the cause.
func (s *Store) logPanic(method string, err error) {
	if !panicked(err) {
		return
	}
	before, _ := s.lastPanics.Swap(method, time.Now())
	last, ok := before.(time.Time)
	if !ok || time.Since(last) > panicPause {
		s.logger.Error("the Database panics", "error", err, service.StackOf(err))
	}
}

func panicked(err error) bool {
	_, ok := errors.AsType[*service.PanicError](err)
	return ok
}
