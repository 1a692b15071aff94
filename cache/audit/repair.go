package audit

import (
	"context"
	"embed"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
)

const (
	actionSetTTL = "set-ttl"
	actionDrop   = "drop-oversized"
	actionShed   = "shed"

	maxExamples = 10
	// shedDownTo is well below highMemory, so that the room lasts for a while.
	shedDownTo = 0.75
)

//go:embed lua/*.lua
var sources embed.FS

var (
	setTTLScript = command.Join(sources, "entry", "set_ttl")
	removeScript = command.Join(sources, "entry", "remove")
)

func askedRepairs(cfg Config) map[string]*Repair {
	repairs := map[string]*Repair{}
	for action, asked := range map[string]bool{actionSetTTL: cfg.SetTTL, actionDrop: cfg.DropOversized, actionShed: cfg.Shed} {
		if asked {
			repairs[action] = &Repair{Action: action, Preview: cfg.Preview}
		}
	}
	return repairs
}

// repairPage makes the repairs that need to know of no other key.
func (a *auditor) repairPage(ctx context.Context, n *node, keys []*key) error {
	err := a.repair(ctx, n, actionDrop, keys, a.oversized, func(k *key) { k.dropped, n.dropped = true, n.dropped+k.bytes() })
	if err != nil {
		return err
	}
	return a.repair(ctx, n, actionSetTTL, keys, func(k *key) bool { return k.ttl == ttlNone && !k.dropped }, func(k *key) { k.givenTTL = true })
}

func (a *auditor) oversized(k *key) bool { return a.cfg.DropOversized && k.size() > a.cfg.MaxSize }

// repair runs an action, if it was asked for, on the wanted cache keys. Its script
// looks at each key again, since the key may have changed since it was measured.
func (a *auditor) repair(ctx context.Context, n *node, action string, keys []*key, wanted func(*key) bool, done func(*key)) error {
	repair := a.repairs[action]
	if repair == nil {
		return nil
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(k *key) bool { return !k.entry() || !wanted(k) })
	calls := make([]command.Command, len(keys))
	for i, k := range keys {
		calls[i] = a.repairCall(action, k.id)
	}
	var failure error
	for i, result := range a.send(ctx, a.client, calls...) {
		changed, err := result.AsBool()
		switch {
		case refusal(err):
			a.skip(action+" repair", n.Addr, reasonOf(err))
		case err != nil:
			failure = err
		case changed:
			repair.Keys++
			repair.Bytes += keys[i].bytes()
			if len(repair.Examples) < maxExamples {
				repair.Examples = append(repair.Examples, shown(keys[i].id))
			}
			done(keys[i])
		}
	}
	return failure
}

func (a *auditor) repairCall(action, id string) command.Command {
	keys, preview := []string{id}, strconv.FormatBool(a.cfg.Preview)
	switch action {
	case actionSetTTL:
		ttl := day*9/10 + rand.N(day/5)
		return setTTLScript.Call(keys, preview, strconv.FormatInt(ttl.Milliseconds(), 10))
	case actionDrop:
		return removeScript.Call(keys, preview, strconv.FormatInt(a.cfg.MaxSize, 10))
	}
	return removeScript.Call(keys, preview)
}

// shed walks a primary that is too full a second time, now that every ranking is known.
func (a *auditor) shed(ctx context.Context, n *node) error {
	const check = actionShed + " repair"
	used, err := a.usedNow(ctx, n, check)
	if err != nil {
		return err
	}
	if used == 0 || n.capacity() == 0 {
		a.skip(check, n.Addr, "the use of memory is not known")
		return nil
	}
	if a.cfg.Preview {
		used -= n.dropped
	}
	if float64(used) <= highMemory*float64(n.capacity()) {
		return nil
	}
	if !a.knowsHotKeys() {
		a.skip(check, n.Addr, "it is not known which keys are hot")
		return nil
	}

	excess := used - int64(shedDownTo*float64(n.capacity()))
	a.total = max(a.total, a.done) + n.Keys
	_, err = a.walk(ctx, n, func(ids []string) (bool, error) {
		keys, err := a.measure(ctx, n, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.HasPrefix(id, cachePrefix) }))
		if err != nil {
			return false, err
		}
		left := excess
		err = a.repair(ctx, n, actionShed, keys, func(k *key) bool {
			if left <= 0 || a.hot.spares(k) || a.oversized(k) { // the last is the other repair's
				return false
			}
			left -= k.bytes() + entryOverhead
			return true
		}, func(k *key) { n.shed, excess = true, excess-k.bytes()-entryOverhead })
		return excess > 0, err
	})
	return err
}

// measureRelief reads a primary's memory again if repairs have removed keys from it.
func (a *auditor) measureRelief(ctx context.Context, n *node) (err error) {
	if !a.cfg.Preview && n.info != nil && (n.shed || n.dropped > 0) {
		n.usedAfter, err = a.usedNow(ctx, n, "memory after the repairs")
	}
	return err
}

// usedNow returns a primary's memory in use, or 0 if it does not say.
func (a *auditor) usedNow(ctx context.Context, n *node, check string) (used int64, err error) {
	err = a.ask(ctx, n, question{check, []string{"INFO", "memory"}, func(answer rueidis.RedisResult) {
		used, _ = strconv.ParseInt(parseInfo(answer)["used_memory"], 10, 64)
	}})
	return used, err
}
