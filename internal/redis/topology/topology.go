// Package topology tells which primary serves a key. rueidis routes commands
// itself but keeps its map private; this one is for spreading work and for
// keeping one primary's trouble away from the others.
package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

const (
	slotCount = 16384
	// askNextAfter is how long one node may keep Read from asking another.
	askNextAfter = 100 * time.Millisecond
	// askWithin bounds a question whose ctx has no deadline.
	askWithin = 5 * time.Second
)

// Primary is one server that takes writes.
type Primary struct {
	Addr  string // empty outside Cluster
	Slots []Range
}

// Range is a run of slots, both ends included.
type Range struct{ First, Last uint16 }

// Layout lists the primaries in the order of their first slots.
type Layout []Primary

// Whole is the layout of a single server or Sentinel group.
func Whole() Layout {
	return Layout{{Slots: []Range{{0, slotCount - 1}}}}
}

// Equal reports whether the same primaries serve the same slots.
func (l Layout) Equal(other Layout) bool {
	return slices.EqualFunc(l, other, func(a, b Primary) bool {
		return a.Addr == b.Addr && slices.Equal(a.Slots, b.Slots)
	})
}

// Owners maps each slot to its primary's index. A slot that nobody serves maps to 0.
func (l Layout) Owners() []uint16 {
	owners := make([]uint16, slotCount)
	for i, primary := range l {
		for _, r := range primary.Slots {
			for slot := r.First; slot <= r.Last; slot++ {
				owners[slot] = uint16(i)
			}
		}
	}
	return owners
}

// Slot returns the Cluster slot of a key.
func Slot(key string) uint16 {
	routed := rueidis.Completed{}.SetSlot(key)
	return routed.Slot()
}

// Tag returns the nth hash tag, counting from 0, that routes to the primary.
// Tags are decimal numbers, without their braces.
func (p Primary) Tag(n int) string {
	for candidate := 0; ; candidate++ {
		tag := strconv.Itoa(candidate)
		slot := Slot(tag)
		if slices.ContainsFunc(p.Slots, func(r Range) bool { return r.First <= slot && slot <= r.Last }) {
			if n == 0 {
				return tag
			}
			n--
		}
	}
}

// Read asks the Cluster for its layout, one node after another until one
// answers. Other deployments need no call. The questions run on goroutines
// started through askers.
func Read(ctx context.Context, client rueidis.Client, askers interface{ Go(func()) }) (Layout, error) {
	if client.Mode() != rueidis.ClientModeCluster {
		return Whole(), nil
	}

	type answer struct {
		layout Layout
		err    error
	}
	var nodes []rueidis.Client
	for _, node := range client.Nodes() {
		nodes = append(nodes, node)
	}
	answers := make(chan answer, len(nodes))
	err := errors.New("the client knows no node")
	for asked, answered := 0, 0; answered < len(nodes); {
		var impatient <-chan time.Time
		if asked < len(nodes) {
			node := nodes[asked]
			askers.Go(func() {
				layout, err := ask(ctx, node)
				answers <- answer{layout, err}
			})
			asked++
			impatient = time.After(askNextAfter)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.layout, nil
			}
			answered, err = answered+1, a.err
		case <-impatient:
		case <-ctx.Done():
			answered, err = len(nodes), ctx.Err()
		}
	}
	return nil, fmt.Errorf("reading the cluster's slots: %w", err)
}

// ask keeps to ctx's deadline, but ignores its cancellation: rueidis shares a dial
// among all who need that connection, so cancelling it would fail them too.
func ask(ctx context.Context, node rueidis.Client) (Layout, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(askWithin)
	}
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	rows, err := node.Do(ctx, node.B().Arbitrary("CLUSTER", "SLOTS").Build()).ToArray()
	if err != nil {
		return nil, err
	}
	slots := map[string][]Range{}
	for _, row := range rows {
		addr, r, err := parseRow(row)
		if err != nil {
			return nil, err
		}
		slots[addr] = append(slots[addr], r)
	}
	if len(slots) == 0 {
		return nil, errors.New("no slot is served")
	}
	var layout Layout
	for addr, ranges := range slots {
		slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
		layout = append(layout, Primary{Addr: addr, Slots: ranges})
	}
	slices.SortFunc(layout, func(a, b Primary) int { return cmp.Compare(a.Slots[0].First, b.Slots[0].First) })
	return layout, nil
}

// parseRow reads [first, last, [host, port, ...], replicas...].
func parseRow(row rueidis.RedisMessage) (string, Range, error) {
	malformed := errors.New("malformed reply to CLUSTER SLOTS")
	fields, _ := row.ToArray()
	if len(fields) < 3 {
		return "", Range{}, malformed
	}
	first, firstErr := fields[0].AsInt64()
	last, lastErr := fields[1].AsInt64()
	node, _ := fields[2].ToArray()
	if cmp.Or(firstErr, lastErr) != nil || len(node) < 2 || first < 0 || first > last || last >= slotCount {
		return "", Range{}, malformed
	}
	host, _ := node[0].ToString() // null where nodes hide behind one address
	port, _ := node[1].AsInt64()
	return net.JoinHostPort(host, strconv.FormatInt(port, 10)), Range{uint16(first), uint16(last)}, nil
}
