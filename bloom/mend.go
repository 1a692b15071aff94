package bloom

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

// rebuildStep is the memo of a write that cannot be handed back: a Rebuild's or a discard.
const rebuildStep = "step"

// remember keeps an add's hashes, as its message spells them.
func remember(c *command.Command, reply *rueidis.RedisResult) string {
	words, _ := reply.AsStrSlice()
	switch {
	case len(words) == 0 || words[0] != "done":
		return ""
	case c.Script == addScript:
		return c.Args[2]
	}
	return rebuildStep
}

// mend hands lost adds back. If more may be gone than it can name, it gives the filter up.
func (f *Filter) mend(ctx context.Context, loss roll.Loss) error {
	r := &remote{Pipeline: f.redis.Pipeline, keys: f.redis.keys, logger: f.logger, mending: true}
	if !loss.Serves(r.keys.settings()) {
		return nil
	}
	r.known.Store(f.redis.known.Load())
	f.memory.distrust()

	s, err := r.status(ctx)
	switch {
	case errors.Is(err, ErrUnreadable): // nobody answers from it
		return nil
	case err != nil:
		return err
	case s.current.id == 0 && s.next.id == 0: // the next Rebuild reads the rows that were added
		return nil
	case loss.Doubt || !loss.Whole || slices.Contains(loss.Memos, rebuildStep):
		if err := r.discard(ctx); err != nil {
			return err
		}
		f.logger.Warn("Redis may have lost writes that cannot be handed back, so every answer is maybe until a Rebuild")
		return nil
	}
	return r.addAgain(ctx, loss.Memos)
}

// addAgain joins small adds, and raises the stored number as they did.
func (r *remote) addAgain(ctx context.Context, memos []string) error {
	var hashes []uint64
	adds := 0
	for i, memo := range memos {
		hashes = append(hashes, parseMessage("0 "+memo).hashes...)
		adds++
		if len(hashes) < scriptKeys && i < len(memos)-1 {
			continue
		}
		if err := r.add(ctx, hashes, adds); err != nil {
			return err
		}
		hashes, adds = hashes[:0], 0
	}
	return nil
}
