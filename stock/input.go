package stock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxNameBytes = 256
	maxLines     = 500
	maxBatchSKUs = 100_000
	maxUnits     = 1_000_000_000_000
	// maxStocked keeps a SKU's sums within what Lua counts exactly.
	maxStocked = 1000 * maxUnits
)

func checkName(what, name string) error {
	if name == "" || len(name) > maxNameBytes {
		return invalid("%s has %d bytes; it must have 1 to %d", what, len(name), maxNameBytes)
	}
	return nil
}

func checkRange(what string, n, least int64) error {
	if n < least || n > maxUnits {
		return invalid("%s is %d; it must be between %d and 10^12", what, n, least)
	}
	return nil
}

func checkOrderName(buyer, orderID string) error {
	return cmp.Or(checkName("the buyer", buyer), checkName("the order's ID", orderID))
}

func checkBatch(size int) error {
	if size > maxBatchSKUs {
		return invalid("the call has %d SKUs; the limit is %d", size, maxBatchSKUs)
	}
	return nil
}

// canonical returns a sorted copy of the lines with repeats added up. It shares
// no memory with them.
func canonical(lines []Line) ([]Line, error) {
	if len(lines) == 0 || len(lines) > maxLines {
		return nil, invalid("there are %d lines; there must be 1 to %d", len(lines), maxLines)
	}
	for i, line := range lines {
		if err := cmp.Or(checkName("the SKU", line.SKU), checkRange("Units", line.Units, 1)); err != nil {
			return nil, fmt.Errorf("%w (line %d)", err, i)
		}
	}
	sorted := slices.Clone(lines)
	slices.SortFunc(sorted, func(a, b Line) int { return strings.Compare(a.SKU, b.SKU) })
	merged := sorted[:1]
	for _, line := range sorted[1:] {
		last := &merged[len(merged)-1]
		if line.SKU != last.SKU {
			merged = append(merged, line)
		} else if last.Units += line.Units; last.Units > maxUnits {
			return nil, invalid("the Units of SKU %q add up to more than 10^12", line.SKU)
		}
	}
	for i := range merged {
		merged[i].SKU = strings.Clone(merged[i].SKU)
	}
	return merged, nil
}

func (r Rules) check() error {
	err := errors.Join(checkRange("PerBuyer", r.PerBuyer, 0), checkRange("OrdersPerSecond", r.OrdersPerSecond, 0),
		checkTime("Opens", r.Opens), checkTime("Closes", r.Closes))
	if err == nil && !r.Closes.IsZero() && r.Closes.Before(r.Opens) {
		return invalid("Closes is before Opens")
	}
	return err
}

func checkTime(what string, t time.Time) error {
	if !t.IsZero() && (t.UTC().Year() > 9999 || t.Before(time.UnixMilli(1))) {
		return invalid("%s is %v; it must lie after 1970 began and before the year 10000", what, t)
	}
	return nil
}

func (i Item) rules() Rules {
	return Rules{PerBuyer: i.PerBuyer, Opens: i.Opens, Closes: i.Closes, OrdersPerSecond: i.OrdersPerSecond}
}

func (i Item) check() error {
	if err := checkName("the SKU", i.SKU); err != nil {
		return err
	}
	if err := cmp.Or(checkRange("Units", i.Units, 0), i.rules().check()); err != nil {
		return fmt.Errorf("%w (SKU %q)", err, i.SKU)
	}
	return nil
}

func checkSKUs(skus []string) error {
	for i, sku := range skus {
		if err := checkName("the SKU", sku); err != nil {
			return fmt.Errorf("%w (index %d)", err, i)
		}
	}
	return checkBatch(len(skus))
}

// cloneAll returns a copy that shares no memory with the caller's slice or its strings.
func cloneAll(all []string) []string {
	copies := make([]string, len(all))
	for i, text := range all {
		copies[i] = strings.Clone(text)
	}
	return copies
}
