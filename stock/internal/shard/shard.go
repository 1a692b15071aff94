package shard

import (
	"context"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// Set is the shards of one store, as found in Redis.
type Set struct {
	record.Identity
	All []*Shard
}

// Shard is the way to one slot's worth of a store.
type Shard struct {
	finder *Finder
	Config *Config
	Set    *Set
	Index  int
	Keys   record.Keys

	orders  *batch.Queue[*OrderCall, *outcome]
	changes *batch.Queue[*ChangeCall, *outcome]
	recalls *batch.Queue[string, bool]
	own     ownWrites
	Writes  Lane // waits for the replicas, and is counted so that its loss can be proven
	Reads   Lane // does not, and also carries housekeeping that is safe to lose

	// As the sweeper last saw them.
	Backlog atomic.Int64
	Lost    atomic.Bool
}

func (f *Finder) newSet(id record.Identity) *Set {
	set := &Set{Identity: id}
	for i, tag := range topology.Spread(id.Shards) {
		sh := &Shard{finder: f, Config: &f.Config, Set: set, Index: i, Keys: record.NewKeys(f.Config.Name, tag)}
		sh.orders, sh.changes = newQueue(f, ripeWeight, sh.runOrders), newQueue(f, BatchWeight, sh.runChanges)
		sh.recalls = newQueue(f, ripeWeight, sh.runRecalls)
		sh.Writes, sh.Reads = f.writes, f.reads
		set.All = append(set.All, sh)
	}
	return set
}

// ShardFor returns a buyer's home or a SKU's owner.
func (set *Set) ShardFor(name string) *Shard { return set.All[record.ShardOf(name, set.Shards)] }

// Script prepares a script that starts with lua/shard.lua.
func (sh *Shard) Script(script *command.Script, keys []string, args ...string) command.Command {
	return script.Call(keys, append([]string{sh.Set.ID}, args...)...)
}

// SKUScript prepares a script that starts with lua/sku.lua. extraKey may be empty.
func (sh *Shard) SKUScript(script *command.Script, sku, extraKey string, args ...string) command.Command {
	keys := sh.skuKeys(sku)
	if extraKey != "" {
		keys = append(keys, extraKey)
	}
	return sh.Script(script, keys, append([]string{sku}, args...)...)
}

func (sh *Shard) skuKeys(sku string) []string {
	k := &sh.Keys
	return []string{k.State, k.Journal, k.Peers, k.Catalog, k.Doomed, k.Share(sku), k.Transfers(sku), k.Buyers(sku), k.Expiring}
}

// The words of an answer.
const (
	AnswerDone     = "done"
	AnswerRepeat   = "repeat"
	AnswerConflict = "conflict"
	AnswerChanged  = "changed"
	AnswerMissing  = "missing"
	AnswerShort    = "short"
	AnswerOverflow = "overflow"
	AnswerSpent    = "spent"
)

// Answer is the reply of a script for one share.
type Answer struct {
	Word  string
	Shard record.ShardState // before the script
	Share record.Share      // after it
	More  rueidis.RedisMessage
}

// Answer waits for the reply of a script for one share.
func (c Call) Answer(ctx context.Context) (Answer, error) {
	reply, err := c.wait(ctx)
	if err != nil {
		return Answer{}, err
	}
	parts := items(reply, 6)[2:] // after the journal entry
	a := Answer{Word: Text(parts[0]), More: parts[3]}
	a.Shard, err = record.ParseShard(Text(parts[1]))
	if err != nil {
		return a, err
	}
	a.Share, err = record.ParseShare(Text(parts[2]))
	return a, err
}

// Ask runs a script for one share, and waits for its answer.
func (l Lane) Ask(ctx context.Context, c command.Command) (Answer, error) {
	if err := fault.Ended(ctx); err != nil {
		return Answer{}, err
	}
	return l.Start(c).Answer(ctx)
}

// Definition reads a SKU's definition from this shard, its owner.
func (sh *Shard) Definition(ctx context.Context, sku string) (record.Definition, error) {
	a, err := sh.Writes.Ask(ctx, sh.SKUScript(InspectScript, sku, "", ""))
	return a.Share.Definition, fault.TookNothing(err)
}

// UnknownSKU is the refusal for an escaped SKU that does not exist.
func UnknownSKU(name string) error {
	return &fault.Refusal{Reason: fault.ErrUnknownSKU, SKU: record.Unescape(name)}
}
