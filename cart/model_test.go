package cart_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// These are defaults. For a longer search, pass -rapid.seed=0 -rapid.checks=2000.
func init() {
	check(flag.Set("rapid.seed", "20240607"))
	check(flag.Set("rapid.checks", "30"))
	check(flag.Set("rapid.nofailfile", "true"))
}

// world is a Store beside the model of its carts.
type world struct {
	*shop
	owners   []string
	carts    map[string]*modelCart
	versions map[string]int64 // the highest seen
}

func TestModel(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		plain := open(t, srv, cart.Config{MaxQuantity: modelQuantity, MaxLines: modelLines})
		saved := open(t, srv, cart.Config{MaxQuantity: modelQuantity, MaxLines: modelLines, Database: newDatabase()})
		runs := 0
		rapid.Check(t, func(rt *rapid.T) {
			runs++
			w := &world{shop: plain, carts: map[string]*modelCart{}, versions: map[string]int64{}}
			for i := range 3 {
				w.owners = append(w.owners, fmt.Sprint(runs, " {", i))
				w.carts[w.owners[i]] = &modelCart{}
			}
			actions := map[string]func(*rapid.T){
				"change": w.updateOne, "change too": w.updateOne, "update": w.updateOne, "update too": w.updateOne,
				"merge": w.mergeTwo, "merge too": w.mergeTwo, "remove": w.deleteOne,
			}
			if rapid.Bool().Draw(rt, "database") {
				w.shop, actions["evict"] = saved, w.evictOne
			}
			rt.Repeat(actions)
			w.compareAll(rt)
		})
	})
}

func (w *world) drawOwner(t *rapid.T) string {
	return w.owners[rapid.IntRange(0, len(w.owners)-1).Draw(t, "owner")]
}

func (w *world) compare(t *rapid.T, owner string, got cart.Cart) {
	want := w.carts[owner]
	require.Equal(t, brief(want.lines), brief(got.Lines), owner)
	require.Equal(t, want.exists, got.Version != 0, owner)
	if want.exists {
		require.GreaterOrEqual(t, got.Version, w.versions[owner])
		w.versions[owner] = got.Version
	}
}

func (w *world) compareAll(t *rapid.T) {
	for _, owner := range w.owners {
		w.compare(t, owner, w.get(owner))
	}
}

func (w *world) updateOne(t *rapid.T) {
	owner := w.drawOwner(t)
	c := w.carts[owner]
	lines := slices.Clone(c.lines)
	ops := make([]cart.Op, rapid.SampledFrom([]int{14, 3, 1, 8}).Draw(t, "operations"))
	for i := range ops {
		ops[i], lines = drawOp(t, i, lines)
	}
	refusal := overLimit(lines)
	id := rapid.SampledFrom([]string{"", "", "", "r1", "r2"}).Draw(t, "once")
	if id != "" {
		ops = append(ops, cart.Once(id))
	}
	fault := rapid.SampledFrom([]string{"", "", "", "version", "", "stale version", "lost reply"}).Draw(t, "fault")
	switch fault {
	case "version":
		ops = append(ops, cart.IfVersion(w.get(owner).Version))
	case "stale version":
		ops, refusal = append(ops, cart.IfVersion(w.get(owner).Version-1)), cart.ErrVersionMismatch
	case "lost reply":
		w.onNext("update", loseReply)
		if refusal != nil {
			refusal = cart.ErrOutcomeUnknown
		}
	}

	got, err := w.Update(t.Context(), owner, ops...)
	switch {
	case id != "" && slices.Contains(c.applied, id):
	case refusal != nil:
		require.ErrorIs(t, err, refusal)
		return
	case c.exists || len(lines) > 0 || id != "" || fault == "lost reply":
		c.lines = lines
		c.remember(id)
		w.versions[owner]++
	}
	require.NoError(t, err)
	w.compare(t, owner, got)
}

// mergeTwo merges, and may crash once Redis has run a number of its steps.
func (w *world) mergeTwo(t *rapid.T) {
	pair := rapid.Permutation([]int{0, 1, 2}).Draw(t, "owners")
	guest, user := w.owners[pair[0]], w.owners[pair[1]]
	mode := rapid.SampledFrom([]cart.MergeMode{cart.MergeAdd, cart.MergeMax}).Draw(t, "mode")
	steps := rapid.SampledFrom([]int{2, 99, 1, 99, 3, 4, 5, 0}).Draw(t, "steps")
	w.compareAll(t) // which also restores, so that each step is one script

	ctx, crash := context.WithCancel(t.Context())
	defer crash()
	sent := 0
	w.intercept(func(script string, _ []string, send func()) error {
		if script != "take" && script != "apply" && script != "drop" {
			send()
			return nil
		}
		if sent++; sent <= steps {
			send()
		}
		if sent < steps {
			return nil
		}
		crash()
		return errLost
	})
	merged, err := w.Merge(ctx, guest, user, mode)
	w.mend()

	fresh := w.carts[guest].pending == nil
	cut, ended := w.modelMerge(w.carts[guest], user, mode, steps)
	if !ended {
		require.ErrorIs(t, err, cart.ErrOutcomeUnknown)
		return
	}
	require.NoError(t, err)
	w.compare(t, user, merged.Cart)
	if fresh {
		require.Equal(t, brief(cut), brief(merged.Cut))
	}
}

// modelMerge takes so many steps, and reports whether the last had its answer.
func (w *world) modelMerge(guest *modelCart, user string, mode cart.MergeMode, steps int) (cut []cart.Line, ended bool) {
	for ; steps > 0; steps -= 3 {
		own := guest.pending == nil
		if own && len(guest.lines) == 0 {
			return cut, steps > 1
		}
		if own {
			guest.pending, guest.lines = &modelMerge{user: user, mode: mode, lines: guest.lines}, nil
			guest.remember("")
		}
		if m := guest.pending; steps >= 2 && !m.applied {
			cut = w.carts[m.user].absorb(m)
		}
		if steps >= 3 {
			guest.pending = nil
		}
		if own {
			return cut, steps > 3
		}
	}
	return nil, false
}

func (w *world) deleteOne(t *rapid.T) {
	owner := w.drawOwner(t)
	require.NoError(t, w.Delete(t.Context(), owner))
	w.carts[owner] = &modelCart{}
	for _, c := range w.carts {
		if c.pending != nil && c.pending.user == owner {
			c.pending.applied = false
		}
	}
}

func (w *world) evictOne(t *rapid.T) {
	w.flush()
	w.evict(w.drawOwner(t))
}
