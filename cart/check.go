package cart

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

// CheckReport counts what a Check found.
type CheckReport struct {
	Checked    int64 // carts that were compared; those waiting to be saved are not
	Resaved    int64 // missing from the database, or older or different there
	Dropped    int64 // older in Redis, as after a failover; the next call restores them
	Unreadable int64 // left alone
}

// Check compares every cart in Redis with the database, and saves again what
// differs. It scans all of Redis's keys, and can run beside traffic. Run it once
// after giving a Database to a store that had none. If the database refuses to load
// some carts, Check compares the others and then returns ErrUnavailable.
func (s *Store) Check(ctx context.Context) (CheckReport, error) {
	// A scan can take longer than Close has, so Close does not let it finish.
	checking, leave, admitted := s.svc.EnterLong(ctx)
	if !admitted {
		return CheckReport{}, ErrClosed
	}
	defer leave()
	if s.cfg.Database == nil {
		return CheckReport{}, errs.Wrapf(ErrInvalid, "there is no Database to check")
	}
	var report CheckReport
	err := s.checkAll(checking, &report)
	return report, s.explain(ctx, err)
}

func (s *Store) checkAll(ctx context.Context, report *CheckReport) error {
	layout, err := s.redis.Refresh(ctx)
	if err != nil {
		return errs.Wrap(ErrUnavailable, err)
	}
	var refused error
	checkPage := func(keys []string) error {
		for chunk := range slices.Chunk(keys, databaseBatch) {
			err := s.checkCarts(ctx, chunk, report)
			if err != nil && !isPartial(err) {
				return err
			}
			refused = cmp.Or(refused, err)
		}
		return ctx.Err()
	}
	for _, primary := range layout {
		if err := s.redis.Scan(ctx, primary, s.keys.pattern(), checkPage); err != nil {
			return errs.Wrap(ErrUnavailable, err)
		}
	}
	if report.Resaved > 0 {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	return errs.Wrap(ErrUnavailable, refused)
}

func (s *Store) startCheck(at address, verb, text string) pipeline.Call {
	return s.redis.Start(checkScript.Call([]string{at.key, at.unsaved}, at.name, verb, text))
}

// checkCarts reads Redis first. A cart that was saved by then cannot be newer than
// the database's, and one that changes meanwhile is left to the flusher.
func (s *Store) checkCarts(ctx context.Context, keys []string, report *CheckReport) error {
	reads := make([]pipeline.Call, len(keys))
	for i, key := range keys {
		reads[i] = s.startCheck(s.keys.addressOf(key), "read", "")
	}
	var (
		inRedis []Record
		owners  []string
	)
	for i, read := range reads {
		text, err := read.Wait(ctx).ToString()
		parsed, ok := parseCart(text)
		switch {
		case err != nil && !wrongType(err):
			return err
		case err == nil && (text == "" || strings.HasPrefix(text, placeholder)):
		case !ok:
			report.Unreadable++
		case parsed.exists:
			owner := s.keys.addressOf(keys[i]).owner()
			inRedis = append(inRedis, Record{Owner: owner, Version: parsed.Version, Data: text})
			owners = append(owners, owner)
		}
	}
	if len(owners) == 0 {
		return nil
	}
	loads := s.newBudget(fullPatience)
	inDatabase := s.loadRecords(ctx, loads, owners)
	if loads.gaveUp != nil {
		return loads.gaveUp
	}

	var (
		refused error
		repairs []pipeline.Call
		counts  []*int64
	)
	for i, cart := range inRedis {
		row := inDatabase[i]
		if row.err != nil {
			refused = &partial{row.err}
			continue
		}
		report.Checked++
		at := s.keys.address(cart.Owner)
		if row.Version > cart.Version {
			repairs = append(repairs, s.startCheck(at, "drop", cart.Data))
			counts = append(counts, &report.Dropped)
		} else if row.Version < cart.Version || row.Data != cart.Data {
			repairs = append(repairs, s.startCheck(at, "resave", cart.Data))
			counts = append(counts, &report.Resaved)
		}
	}
	for i, repair := range repairs {
		text, err := repair.Wait(ctx).ToString()
		if err != nil {
			return err
		}
		if text != "" {
			*counts[i]++
		}
	}
	return refused
}
