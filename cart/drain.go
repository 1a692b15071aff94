package cart

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
)

const (
	// claimCarts is the most carts to take from one partition at a time.
	claimCarts = 100
	// claimMillis is how long a dead flusher keeps the others from a partition.
	claimMillis = "3000"
	// noClaim makes a drain ignore the claims of other instances.
	noClaim = "0"
)

// claim is some of a partition's unsaved carts, and a drain's place in that partition.
type claim struct {
	*partition
	size   int64  // of the backlog when the drain began
	upTo   string // Redis time of the drain's first visit
	stuck  int    // carts that stay at the front, because they were not saved
	readAt string
	listed int      // how many carts the last visit found
	names  []string // those of them that are to be saved now
}

// claimsOn names carts for a save, without keeping other flushers from them.
func claimsOn(carts ...address) []*claim {
	claims := make([]*claim, len(carts))
	for i, at := range carts {
		claims[i] = &claim{partition: at.partition, readAt: "0", names: []string{at.name}}
	}
	return claims
}

// drain saves the carts that are unsaved when it begins, and none that change later,
// so it ends however busy the shop is.
type drain struct {
	store          *Store
	claimFor       string
	fresh, retries *budget // for the carts that are no suspects, and for those that are

	deferred   []address // the suspects that the walk met
	passedOver bool      // another instance was working on a partition
}

func (s *Store) newDrain(claimFor string, patience int) *drain {
	return &drain{store: s, claimFor: claimFor, fresh: s.newBudget(patience), retries: s.newBudget(patience)}
}

// worked reports whether the database took any cart.
func (d *drain) worked() bool { return d.fresh.worked || d.retries.worked }

// run saves the suspects last, so that however many there are, they use up no
// patience that other carts need.
func (d *drain) run(ctx context.Context) error {
	failed := d.walk(ctx, true)
	if d.fresh.gaveUp != nil {
		return failed
	}
	// They never go in one batch. If one of them makes Save hang, some others get through each time.
	for _, part := range split(d.deferred) {
		err := d.store.save(ctx, d.retries, claimsOn(part...))
		if d.retries.gaveUp != nil {
			return cmp.Or(failed, error(&partial{err}))
		}
		failed = cmp.Or(failed, err)
	}
	return failed
}

// walk goes through the partitions' backlogs, and saves them in batches.
func (d *drain) walk(ctx context.Context, deferSuspects bool) error {
	sizes, failed := d.store.count(ctx)
	var open []*claim
	for _, i := range rand.Perm(partitionCount) {
		if sizes[i] > 0 {
			open = append(open, &claim{partition: &d.store.keys.partitions[i], size: sizes[i]})
		}
	}

	for len(open) > 0 {
		group := open[:fitOneBatch(open)]
		open = open[len(group):]
		failed = cmp.Or(failed, d.claimAll(ctx, group))
		if deferSuspects {
			d.deferSuspects(group)
		}
		err := d.store.save(ctx, d.fresh, group)
		if err != nil && !isPartial(err) {
			return err
		}
		failed = cmp.Or(failed, err)
		for _, c := range group {
			if c.listed == claimCarts {
				open = append(open, c)
			}
		}
	}
	return failed
}

func (d *drain) deferSuspects(claims []*claim) {
	for _, c := range claims {
		c.names = slices.DeleteFunc(c.names, func(name string) bool {
			suspect := d.store.suspects.has(name)
			if suspect {
				d.deferred = append(d.deferred, c.address(name))
				c.stuck++
			}
			return suspect
		})
	}
}

// fitOneBatch returns how many of the first partitions make about one batch.
func fitOneBatch(open []*claim) int {
	total := int64(0)
	for i, c := range open {
		total += min(c.size, claimCarts)
		if total > databaseBatch {
			return i
		}
	}
	return len(open)
}

func (d *drain) claimAll(ctx context.Context, claims []*claim) (failed error) {
	calls := make([]pipeline.Call, len(claims))
	for i, c := range claims {
		calls[i] = d.store.redis.Start(claimScript.Call([]string{c.unsaved, c.claim},
			strconv.Itoa(c.stuck), strconv.Itoa(claimCarts), c.upTo, d.claimFor))
	}
	for i, c := range claims {
		c.names = nil
		first := c.upTo == ""
		parts, err := calls[i].Wait(ctx).ToArray()
		failed = cmp.Or(failed, err)
		if len(parts) == 2 {
			c.readAt, _ = parts[0].ToString()
			c.names, _ = parts[1].AsStrSlice()
			c.upTo = cmp.Or(c.upTo, c.readAt)
		}
		c.listed = len(c.names)
		d.passedOver = d.passedOver || first && c.listed == 0
	}
	return failed
}
