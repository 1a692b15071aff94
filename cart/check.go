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
	Checked    int64 // saved carts that were compared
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
	err := s.checkAll(checking, &report, func() error { return nil })
	return report, s.explain(ctx, err)
}

// checkAll calls beforePage for each page of keys. If it has compared every cart, it
// ends the doubts that it found when it began.
func (s *Store) checkAll(ctx context.Context, report *CheckReport, beforePage func() error) error {
	doubts, err := s.readDoubts(ctx)
	if err != nil {
		return errs.Wrap(ErrUnavailable, err)
	}
	var refused error
	err = s.scan(ctx, func(keys []string) error {
		if err := beforePage(); err != nil {
			return err
		}
		for chunk := range slices.Chunk(keys, databaseBatch) {
			err := s.checkCarts(ctx, chunk, report)
			if err != nil && !isPartial(err) {
				return err
			}
			refused = cmp.Or(refused, err)
		}
		return ctx.Err()
	})
	if err == nil && refused == nil {
		err = s.endDoubts(ctx, doubts)
	}
	if err != nil {
		return errs.Wrap(ErrUnavailable, err)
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

// checked is a cart as a check read it in Redis.
type checked struct {
	address
	text    string
	version int64
	// saved is false for a cart that waits to be saved, and for the mark that there is
	// none. Those may be ahead of their rows, but must not be behind them either.
	saved bool
}

func (s *Store) readForCheck(ctx context.Context, keys []string, report *CheckReport) (carts []checked, err error) {
	reads := make([]pipeline.Call, len(keys))
	for i, key := range keys {
		reads[i] = s.startCheck(s.keys.addressOf(key), "read", "")
	}
	for i, read := range reads {
		message, err := read.Wait(ctx).ToMessage()
		if err != nil && !wrongType(err) {
			return nil, err
		}
		var r reply
		if err == nil {
			r = parseReply(message)
		}
		parsed, ok := parseCart(r.text)
		switch {
		case err == nil && (r.word == "" || strings.HasPrefix(r.text, placeholder)):
		case !ok:
			report.Unreadable++
		default:
			carts = append(carts, checked{s.keys.addressOf(keys[i]), r.text, parsed.Version, parsed.exists && r.word == "saved"})
		}
	}
	return carts, nil
}

// checkCarts reads Redis first. A cart that was saved by then cannot be newer than
// the database's, and one that changes meanwhile is left to the flusher.
func (s *Store) checkCarts(ctx context.Context, keys []string, report *CheckReport) error {
	inRedis, err := s.readForCheck(ctx, keys, report)
	if len(inRedis) == 0 {
		return err
	}
	owners := make([]string, len(inRedis))
	for i, cart := range inRedis {
		owners[i] = cart.owner()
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
		if cart.saved {
			report.Checked++
		}
		if row.Version > cart.version {
			repairs = append(repairs, s.startCheck(cart.address, "drop", cart.text))
			counts = append(counts, &report.Dropped)
		} else if cart.saved && (row.Version < cart.version || row.Data != cart.text) {
			repairs = append(repairs, s.startCheck(cart.address, "resave", cart.text))
			counts = append(counts, &report.Resaved)
		}
	}
	for i, repair := range repairs {
		message, err := repair.Wait(ctx).ToMessage()
		if err != nil {
			return err
		}
		if parseReply(message).word != "" {
			*counts[i]++
		}
	}
	return refused
}
