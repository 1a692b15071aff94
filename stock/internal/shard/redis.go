package shard

import (
	"context"
	"fmt"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// tailBytes bounds what an instance remembers of its writes to one primary. It holds
// about 150,000 orders that came alone, and more that came in batches.
const tailBytes = 32 << 20

// Witness is the store's part in the roll. roll.Config describes its methods.
type Witness interface {
	Remember(c *command.Command, reply *rueidis.RedisResult) string
	Mend(ctx context.Context, loss roll.Loss) error
}

// connect opens the pipeline that carries every command of a store.
func (f *Finder) connect(client rueidis.Client) {
	f.clustered = client.Mode() == rueidis.ClientModeCluster
	cfg := pipeline.Config{
		Client: client, Timeout: f.Config.RedisTimeout, Prefix: record.StorePrefix(f.Config.Name), Logger: f.Config.Logger,
		NoBreaker: true, MinReplicas: f.Config.MinReplicas,
	}
	if !f.Config.OffRoll {
		cfg.Roll = &roll.Config{Remember: f.remember, Mend: f.mend, Dismissed: f.Config.Dismissed, TailBytes: tailBytes}
	}
	f.Pipeline = pipeline.New(f.Service, cfg)
	f.reads = Lane{finder: f}
	f.writes = Lane{finder: f, durable: true}
}

// Enrol puts the store on the rolls. It comes before the first command. A Finder
// that is used without it has nobody to tell of a loss.
func (f *Finder) Enrol(w Witness) {
	f.witness = w
	f.Pipeline.Enrol()
}

func (f *Finder) remember(c *command.Command, reply *rueidis.RedisResult) string {
	if f.witness == nil {
		return ""
	}
	return f.witness.Remember(c, reply)
}

func (f *Finder) mend(ctx context.Context, loss roll.Loss) error {
	if f.witness == nil {
		return nil
	}
	return f.witness.Mend(ctx, loss)
}

// Explain sets what later errors about a lost shard say of the latest loss.
func (f *Finder) Explain(loss string) { f.lastLoss.Store(&loss) }

// advise adds to the error of a lost shard what is known of the loss, and what to do.
func (f *Finder) advise(lost error) error {
	if loss := f.lastLoss.Load(); loss != nil {
		lost = fmt.Errorf("%w (%s)", lost, *loss)
	}
	return fmt.Errorf("%w; %s", lost, f.Remedy())
}

// Remedy says what opens a lost shard again.
func (f *Finder) Remedy() string {
	if f.SelfRestoring.Load() {
		return "the ledger restores the store by itself"
	}
	return "call Restore, or Reopen to accept what Redis has now"
}

func (f *Finder) explained(result rueidis.RedisResult) rueidis.RedisResult {
	if err := result.Error(); command.Replied(err, "STOCKLOST") {
		return rueidis.NewErrorResult(f.advise(err))
	}
	return result
}

// Send runs commands at once and in order, as Writes would. It is for a caller that has
// made its own batch, and ctx must have a deadline.
func (sh *Shard) Send(ctx context.Context, commands ...command.Command) []rueidis.RedisResult {
	for i := range commands {
		commands[i] = sh.Writes.mark(commands[i])
	}
	results := sh.finder.Pipeline.Send(ctx, commands...)
	for i := range results {
		results[i] = sh.finder.explained(results[i])
	}
	return results
}

// defaultShards returns the number of shards that suits the deployment. More than one for
// each primary would only make the batches smaller.
func (f *Finder) defaultShards(ctx context.Context) (int, error) {
	if !f.clustered {
		return 1, nil
	}
	layout, err := f.Pipeline.Refresh(ctx)
	if err != nil {
		return 0, fault.Unavailable(err)
	}
	return min(len(layout), record.MaxShards), nil
}
