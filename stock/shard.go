package stock

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
)

// site is a store as found in Redis.
type site struct {
	identity
	all []*shard
}

// shard is the way to one slot's worth of a store.
type shard struct {
	store *Store
	site  *site
	index int
	keys  shardKeys

	orders *batch.Queue[*orderCall, rueidis.RedisMessage]
	writes line // waits for MinReplicas
	reads  line // does not, and also carries housekeeping that is safe to lose

	// As the sweeper last saw them.
	backlog atomic.Int64
	lost    atomic.Bool
}

func (s *Store) newSite(id identity) *site {
	at := &site{identity: id}
	for i, tag := range topology.Spread(id.shards) {
		sh := &shard{store: s, site: at, index: i, keys: newShardKeys(s.cfg.Name, tag)}
		sh.orders, sh.writes, sh.reads = newQueue(s, sh.runOrders), newLine(s, s.cfg.MinReplicas), newLine(s, 0)
		at.all = append(at.all, sh)
	}
	return at
}

// shardFor returns a buyer's home or a SKU's origin.
func (at *site) shardFor(name string) *shard { return at.all[shardOf(name, at.shards)] }

// call prepares a script that starts with lua/shard.lua.
func (sh *shard) call(script *command.Script, keys []string, args ...string) command.Command {
	return script.Call(keys, append([]string{sh.site.id, flag(sh.store.cfg.MinReplicas > 0)}, args...)...)
}

// skuCall prepares a script that starts with lua/sku_open.lua. extraKey may be empty.
func (sh *shard) skuCall(script *command.Script, sku, extraKey string, args ...string) command.Command {
	k := &sh.keys
	keys := []string{k.state, k.journal, k.peers, k.catalog, k.doomed, k.share(sku), k.ledger(sku), k.buyers(sku)}
	if extraKey != "" {
		keys = append(keys, extraKey)
	}
	return sh.call(script, keys, append([]string{sku}, args...)...)
}

// The words of an answer.
const (
	answerDone     = "done"
	answerRepeat   = "repeat"
	answerConflict = "conflict"
	answerMissing  = "missing"
	answerShort    = "short"
	answerOverflow = "overflow"
	answerSpent    = "spent"
)

// answer is the reply of a script for one share.
type answer struct {
	word  string
	shard shardState // before the script
	share share      // after it
	more  rueidis.RedisMessage
}

func (c sent) answer(ctx context.Context) (answer, error) {
	reply, err := c.wait(ctx)
	if err != nil {
		return answer{}, err
	}
	parts := items(reply, 4)
	a := answer{word: text(parts[0]), more: parts[3]}
	if a.shard, err = parseShard(text(parts[1])); err == nil {
		a.share, err = parseShare(text(parts[2]))
	}
	return a, err
}

func (l line) ask(ctx context.Context, c command.Command) (answer, error) {
	if err := ended(ctx); err != nil {
		return answer{}, err
	}
	return l.start(c).answer(ctx)
}

// snapshot is a shard and some of its shares at one instant.
type snapshot struct {
	shard  shardState
	shares []share
}

// snapshotSKUs is the most SKUs to put in one snapshot.
const snapshotSKUs = 500

func (sh *shard) startSnapshot(skus []string) sent {
	keys := append(make([]string, 0, 1+len(skus)), sh.keys.state)
	for _, sku := range skus {
		keys = append(keys, sh.keys.share(sku))
	}
	return sh.reads.start(command.Command{Name: "MGET", Keys: keys})
}

func (sh *shard) awaitSnapshot(ctx context.Context, call sent) (snapshot, error) {
	reply, err := call.wait(ctx)
	if err != nil {
		return snapshot{}, tookNothing(err)
	}
	raw := items(reply, 1)
	snap := snapshot{shares: make([]share, len(raw)-1)}
	if snap.shard, err = sh.open(text(raw[0])); err != nil {
		return snapshot{}, err
	}
	for i := range snap.shares {
		if snap.shares[i], err = parseShare(text(raw[1+i])); err != nil {
			return snapshot{}, err
		}
	}
	return snap, nil
}

// open makes the checks of open_shard in lua/shard.lua.
func (sh *shard) open(raw string) (shardState, error) {
	state, err := parseShard(raw)
	if raw == "" || err == nil && (state.id != sh.site.id || state.status != statusOpen) {
		err = &failure{ErrLost, fmt.Errorf("shard %d is gone", sh.index)}
	}
	return state, err
}

// definition reads a SKU's definition from this shard, its origin.
func (sh *shard) definition(ctx context.Context, sku string) (definition, error) {
	a, err := sh.writes.ask(ctx, sh.skuCall(inspectScript, sku, "", ""))
	return a.share.definition, tookNothing(err)
}

// snapshots reads the SKUs on every shard.
func (at *site) snapshots(ctx context.Context, skus ...string) ([]snapshot, error) {
	if err := ended(ctx); err != nil {
		return nil, err
	}
	calls := make([]sent, at.shards)
	for i, sh := range at.all {
		calls[i] = sh.startSnapshot(skus)
	}
	snaps := make([]snapshot, at.shards)
	for i, sh := range at.all {
		var err error
		if snaps[i], err = sh.awaitSnapshot(ctx, calls[i]); err != nil {
			return nil, err
		}
	}
	return snaps, nil
}
