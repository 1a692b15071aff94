package stock

import (
	"context"
	"errors"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/settings"
	"github.com/shopcache/shopcache/stock/internal/removal"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// RemoveOptions are the choices of [Remove]. The zero value discards nothing unfinished.
type RemoveOptions struct {
	// Force removes a store even with open holds, moves in transit, undelivered events,
	// dead letters or lost shards. It logs a warning that counts them.
	Force bool
}

// Remove deletes the store that cfg names, with its SKUs, orders and journal. Removing
// one that does not exist is no error. Afterwards the Name is free for a new store.
//
// Every running Store of that Name closes itself, so its calls return ErrClosed. The
// last to close deletes the last keys, one on each primary. If an instance has died or
// is paused, those expire after a day.
//
// Remove changes nothing, and returns ErrConflict, while the store has open holds, moves in
// transit, events that a consumer has yet to get, or dead letters. It cannot know of moves
// on their way to it: finish those first. With a lost shard it returns ErrLost.
// After ErrOutcomeUnknown or a crash the store may refuse some or all buyers: call it again.
//
// It scans each primary's keys a few times for every shard there.
func Remove(ctx context.Context, client rueidis.Client, cfg Config, opts RemoveOptions) error {
	if client == nil {
		return errs.Wrap(ErrInvalid, settings.ErrNoClient)
	}
	if err := cfg.complete(); err != nil {
		return errs.Wrap(ErrInvalid, err)
	}
	svc, shards := service.New(), cfg.forShards()
	shards.OffRoll = true
	err := removal.Run(ctx, shard.NewFinder(client, svc, shards), opts.Force)
	return errors.Join(err, svc.Close(service.Shutdown{}))
}

// closeRemoved closes a Store whose keys are being removed.
func (s *Store) closeRemoved() {
	logger := s.finder.Config.Logger
	logger.Info("the store was removed, so this instance closes")
	if err := s.Close(); err != nil {
		logger.Warn("calls were cut short by the store's removal", "error", err)
	}
}
