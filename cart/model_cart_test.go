package cart_test

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/shopcache/shopcache/cart"
)

const modelQuantity, modelLines = 9, 10

// modelCart is what a cart should hold.
type modelCart struct {
	exists  bool
	lines   []cart.Line
	applied []string // the IDs of updates; "" for one that cannot be repeated
	pending *modelMerge
}

type modelMerge struct {
	user    string
	mode    cart.MergeMode
	lines   []cart.Line
	applied bool
}

func indexOf(lines []cart.Line, like cart.Line) int {
	return slices.IndexFunc(lines, func(l cart.Line) bool { return l.SKU == like.SKU && l.Variant == like.Variant })
}

func quantityOf(lines []cart.Line, like cart.Line) int64 {
	if i := indexOf(lines, like); i >= 0 {
		return lines[i].Quantity
	}
	return 0
}

// withQuantity changes, appends or removes a line.
func withQuantity(lines []cart.Line, like cart.Line, quantity int64) []cart.Line {
	if indexOf(lines, like) < 0 {
		lines = append(lines, like)
	}
	lines[indexOf(lines, like)].Quantity = quantity
	return slices.DeleteFunc(lines, func(l cart.Line) bool { return l.Quantity <= 0 })
}

// drawOp returns an operation, and the lines as it leaves them. Its place in the
// list shifts the line that is drawn, so that a long list touches many.
func drawOp(t *rapid.T, place int, lines []cart.Line) (cart.Op, []cart.Line) {
	pick := (place + rapid.IntRange(0, 11).Draw(t, "line")) % 12
	line := cart.Line{SKU: []string{"a", "aa", "a a", "a:", "%", "\n"}[pick/2], Variant: []string{"", "a"}[pick%2], Selected: true}
	n, on := rapid.Int64Range(1, 4).Draw(t, "n"), rapid.Bool().Draw(t, "on")
	op, quantity := cart.Add(line.SKU, n), quantityOf(lines, line)+n
	switch rapid.SampledFrom([]string{"add", "add", "add", "set", "add", "select", "less", "bought", "remove", "all", "clear", "set"}).Draw(t, "verb") {
	case "set":
		op, quantity = cart.SetQuantity(line.SKU, n), n
	case "less":
		op, quantity = cart.Add(line.SKU, -n), quantity-2*n
	case "remove":
		op, quantity = cart.Remove(line.SKU), 0
	case "bought":
		line.Quantity = n
		return cart.RemoveBought(line), withQuantity(lines, line, quantity-2*n)
	case "select":
		if i := indexOf(lines, line); i >= 0 {
			lines[i].Selected = on
		}
		return cart.Select(line.SKU, on).WithVariant(line.Variant), lines
	case "all":
		for i := range lines {
			lines[i].Selected = on
		}
		return cart.SelectAll(on), lines
	case "clear":
		return cart.Clear(), nil
	}
	lines = withQuantity(lines, line, quantity)
	if on {
		attributes := rapid.SampledFrom([]string{"p", "", "\xff -"}).Draw(t, "attributes")
		if op = op.WithAttributes(attributes); quantity > 0 {
			lines[indexOf(lines, line)].Attributes = attributes
		}
	}
	return op.WithVariant(line.Variant), lines
}

func overLimit(lines []cart.Line) error {
	if slices.ContainsFunc(lines, func(l cart.Line) bool { return l.Quantity > modelQuantity }) {
		return cart.ErrQuantityLimit
	}
	if len(lines) > modelLines {
		return cart.ErrTooManyLines
	}
	return nil
}

func (c *modelCart) remember(id string) {
	c.exists, c.applied = true, append(c.applied[max(len(c.applied)-63, 0):], id)
}

func (c *modelCart) absorb(m *modelMerge) (cut []cart.Line) {
	c.exists, m.applied = true, true
	for _, line := range m.lines {
		had := quantityOf(c.lines, line)
		wanted := max(had, line.Quantity)
		if m.mode == cart.MergeAdd {
			wanted = had + line.Quantity
		}
		kept := min(wanted, modelQuantity)
		if had == 0 && len(c.lines) == modelLines {
			kept = 0
		}
		if c.lines = withQuantity(c.lines, line, kept); kept < wanted {
			line.Quantity, line.Attributes = wanted-kept, ""
			cut = append(cut, line)
		}
	}
	return cut
}
