package cart

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/service"
)

// A cart with no database exists nowhere else, so it has no TTL, which would let a
// volatile-* policy evict it. It reads as none once its deadline has passed, and a
// sweep frees its memory.
const (
	sweepEvery = time.Minute
	sweepCarts = 500 // of one partition at a time
	// Instances of v1 give a TTL to each cart that they write. While a scan finds such
	// carts, the next comes soon.
	takeOverSoon, takeOverLater = time.Minute, time.Hour
)

func (s *Store) keepSweeping(ctx context.Context) {
	trouble := service.Trouble{Logger: s.logger, Begins: "carts that have run out cannot be removed", Ends: "carts that have run out are being removed again"}
	pause := max(min(s.cfg.IdleTTL, s.cfg.MaxAge, sweepEvery), time.Second)
	for service.Sleep(ctx, pause) {
		var failed error
		for i := range s.keys.partitions {
			failed = cmp.Or(failed, s.sweepPartition(ctx, &s.keys.partitions[i]))
		}
		trouble.Note(ctx, failed)
	}
}

// sweepPartition looks at the carts that are due when it begins, so it ends however busy the shop is.
func (s *Store) sweepPartition(ctx context.Context, p *partition) error {
	for upTo := ""; ctx.Err() == nil; {
		list := claimScript.Call([]string{p.deadlines, p.claim}, "0", strconv.Itoa(sweepCarts), upTo, noClaim)
		parts, err := s.redis.Do(ctx, list).ToArray()
		if len(parts) != 2 {
			return err
		}
		now, _ := parts[0].ToString()
		names, _ := parts[1].AsStrSlice()
		upTo = cmp.Or(upTo, now)
		if _, err := s.sweep(ctx, names, p.address); err != nil || len(names) < sweepCarts {
			return err
		}
	}
	return ctx.Err()
}

// sweep runs lua/sweep.lua on some carts, and reports whether any had a TTL.
func (s *Store) sweep(ctx context.Context, carts []string, locate func(string) address) (hadTTL bool, failed error) {
	calls := make([]pipeline.Call, len(carts))
	for i, cart := range carts {
		at := locate(cart)
		calls[i] = s.redis.Start(sweepScript.Call([]string{at.key, at.deadlines}, s.idleTTL, s.maxAge, at.name))
	}
	for _, call := range calls {
		had, err := call.Wait(ctx).AsBool()
		hadTTL, failed = hadTTL || had, cmp.Or(failed, err)
	}
	return hadTTL, failed
}

// keepTakingOver gives a deadline to the carts that have a TTL, or have neither.
func (s *Store) keepTakingOver(ctx context.Context) {
	trouble := service.Trouble{Logger: s.logger, Begins: "carts with a TTL cannot be taken over, and Redis may evict them", Ends: "carts with a TTL are being taken over again"}
	for pause := time.Second; service.Sleep(ctx, pause); pause = takeOverSoon {
		if err := s.takeOver(ctx); !errors.Is(err, errOthersTurn) {
			trouble.Note(ctx, err)
		}
	}
}

func (s *Store) takeOver(ctx context.Context) error {
	turn, next := s.newTurn("takeover"), takeOverLater
	if err := turn.hold(ctx, turnLasts); err != nil {
		return err
	}
	err := s.scan(ctx, func(keys []string) error {
		hadTTL, err := s.sweep(ctx, keys, s.keys.addressOf)
		if hadTTL {
			next = takeOverSoon
		}
		return cmp.Or(err, turn.hold(ctx, turnLasts))
	})
	if err != nil {
		return err
	}
	return turn.hold(ctx, next)
}
