package cart

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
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
func (s *Store) Check(ctx context.Context) (report CheckReport, err error) {
	if !s.svc.Enter() {
		return report, ErrClosed
	}
	defer s.leave(ctx, &err)
	if s.cfg.Database == nil {
		return report, invalid("there is no Database to check")
	}
	// A scan can take longer than Close has, so Close does not wait for it.
	ctx, cancel := service.Either(ctx, s.svc.Closing)
	defer cancel()
	var refused error
	layout, err := s.redis.Refresh(ctx)
	for i := 0; err == nil && i < len(layout); i++ {
		err = s.redis.Scan(ctx, layout[i], s.keys.pattern(), func(keys []string) error {
			for chunk := range slices.Chunk(keys, databaseBatch) {
				err := s.checkCarts(ctx, chunk, &report)
				if err != nil && !isPartial(err) {
					return err
				}
				refused = cmp.Or(refused, err)
			}
			return ctx.Err()
		})
	}
	if err != nil {
		return report, &failure{ErrUnavailable, err}
	}
	if report.Resaved > 0 {
		err = s.flush(ctx)
	}
	if err == nil && refused != nil {
		err = &failure{ErrUnavailable, refused}
	}
	return report, err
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
			inRedis, owners = append(inRedis, Record{Owner: owner, Version: parsed.Version, Data: text}), append(owners, owner)
		}
	}
	if len(owners) == 0 {
		return nil
	}
	loads := s.newEffort(fullPatience)
	inDatabase := s.loadRecords(ctx, loads, owners)
	if loads.gaveUp != nil {
		return loads.gaveUp
	}

	var (
		refused error
		mends   []pipeline.Call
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
			mends, counts = append(mends, s.startCheck(at, "drop", cart.Data)), append(counts, &report.Dropped)
		} else if row.Version < cart.Version || row.Data != cart.Data {
			mends, counts = append(mends, s.startCheck(at, "resave", cart.Data)), append(counts, &report.Resaved)
		}
	}
	for i, mend := range mends {
		text, err := mend.Wait(ctx).ToString()
		if err != nil {
			return err
		}
		if text != "" {
			*counts[i]++
		}
	}
	return refused
}
