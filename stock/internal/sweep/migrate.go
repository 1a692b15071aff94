package sweep

import (
	"context"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// scanPause leaves Redis to the sale between two steps of a scan.
const scanPause = 5 * time.Millisecond

// keepMigrating takes a shard to the current format whenever a sweep has found it in an older one.
func keepMigrating(ctx context.Context, sh *shard.Shard, outdated <-chan struct{}) {
	trouble := service.Trouble{
		Logger: sh.Config.Logger.With("shard", sh.Index),
		Begins: "a shard cannot be migrated, so its request IDs can still be evicted",
		Ends:   "a shard is being migrated again",
	}
	for {
		select {
		case <-outdated:
			trouble.Note(ctx, migrate(ctx, sh))
		case <-ctx.Done():
			return
		}
	}
}

// migrate turns the TTLs that the release before v2 set into deadlines. The shard sells
// all the while.
//
// The first step shuts that release out, so the scan meets every key that will ever have
// a TTL. Only the last step marks the shard as done, so after a crash another instance
// begins again. The lease merely spares Redis a scan by each instance.
func migrate(ctx context.Context, sh *shard.Shard) error {
	turn, err := sh.Reads.Lease(sh.Keys.Migration).Take(ctx)
	if turn == nil {
		return err
	}
	defer turn.Release()

	if err := ShutOutV1(turn, sh); err != nil {
		return err
	}
	for cursor := uint64(0); ; {
		reply, err := sh.Reads.Do(turn, command.ScanStep(sh.Keys.State, cursor, sh.Keys.Prefix+"[ars]:*"))
		if err != nil {
			return err
		}
		page, err := reply.AsScanEntry()
		switch {
		case err != nil:
			return fault.Unavailable(err)
		case page.Cursor == 0:
			return step(turn, sh, "last", page.Elements...)
		case len(page.Elements) > 0:
			if err := step(turn, sh, "next", page.Elements...); err != nil {
				return err
			}
		}
		cursor = page.Cursor
		service.Sleep(turn, scanPause)
	}
}

// ShutOutV1 makes the release that wrote v1 refuse the shard.
func ShutOutV1(ctx context.Context, sh *shard.Shard) error { return step(ctx, sh, "first") }

func step(ctx context.Context, sh *shard.Shard, word string, keys ...string) error {
	_, err := sh.Reads.Do(ctx, sh.Script(shard.MigrateScript, append([]string{sh.Keys.State, sh.Keys.Expiring}, keys...), word))
	return err
}
