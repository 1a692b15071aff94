package shard

import (
	"context"
	"slices"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

var holdsScript = script("shard", "holds")

// EachHold hands visit the shard's open holds by deadline, with their stored names. One that is
// extended meanwhile can come twice. It stops at visit's first error.
func (sh *Shard) EachHold(ctx context.Context, visit func(name string, hold record.Order) error) error {
	for after := "0"; after != "+inf"; {
		reply, err := sh.Reads.Do(ctx, sh.Script(holdsScript, []string{sh.Keys.State, sh.Keys.Holds}, after, record.Digits(BatchWeight)))
		if err != nil {
			return fault.TookNothing(err)
		}
		parts := items(reply, 2)
		after = Text(parts[0])
		for names := range slices.Chunk(Texts(parts[1]), 2*BatchWeight) {
			if err := sh.visitHolds(ctx, names, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (sh *Shard) visitHolds(ctx context.Context, names []string, visit func(string, record.Order) error) error {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = sh.Keys.Order(name)
	}
	reply, err := sh.Reads.Do(ctx, command.Command{Name: "MGET", Keys: keys})
	if err != nil {
		return fault.TookNothing(err)
	}
	for i, raw := range Texts(reply) {
		f := record.Fields{Rest: raw}
		order := f.Order()
		if order.State != record.OrderHeld {
			continue // it has ended since it was listed
		}
		if err := f.Check("an order"); err != nil {
			return err
		}
		if err := visit(names[i], order); err != nil {
			return err
		}
	}
	return nil
}
