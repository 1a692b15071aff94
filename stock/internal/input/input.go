package input

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

const (
	maxNameBytes    = 256
	maxPayloadBytes = 1024
	maxLines        = 500
	maxBatchSKUs    = 100_000
)

// Name checks the length of users' text.
func Name(what, name string) error {
	if name == "" || len(name) > maxNameBytes {
		return fault.Invalid("%s has %d bytes; it must have 1 to %d", what, len(name), maxNameBytes)
	}
	return nil
}

func checkRange(what string, n, least int64) error {
	if n < least || n > record.MaxUnits {
		return fault.Invalid("%s is %d; it must be between %d and 10^12", what, n, least)
	}
	return nil
}

// Units checks a number of units that may be 0.
func Units(what string, n int64) error { return checkRange(what, n, 0) }

// OrderName checks the two parts that name an order.
func OrderName(buyer, orderID string) error {
	return cmp.Or(Name("the buyer", buyer), Name("the order's ID", orderID))
}

// Payload checks the length of an order's payload.
func Payload(payload string) error {
	if len(payload) > maxPayloadBytes {
		return fault.Invalid("the Payload has %d bytes; the limit is %d", len(payload), maxPayloadBytes)
	}
	return nil
}

// Batch checks the number of SKUs in one call.
func Batch(size int) error {
	if size > maxBatchSKUs {
		return fault.Invalid("the call has %d SKUs; the limit is %d", size, maxBatchSKUs)
	}
	return nil
}

// Lines checks the lines, sorts them in place and adds up repeats. The SKUs of
// the result share no memory with those that it was given.
func Lines(lines []record.Line) ([]record.Line, error) {
	if len(lines) == 0 || len(lines) > maxLines {
		return nil, fault.Invalid("there are %d lines; there must be 1 to %d", len(lines), maxLines)
	}
	for i, line := range lines {
		if err := cmp.Or(Name("the SKU", line.SKU), checkRange("Units", line.Units, 1)); err != nil {
			return nil, fmt.Errorf("%w (line %d)", err, i)
		}
	}
	slices.SortFunc(lines, func(a, b record.Line) int { return strings.Compare(a.SKU, b.SKU) })
	merged := lines[:1]
	for _, line := range lines[1:] {
		last := &merged[len(merged)-1]
		if line.SKU != last.SKU {
			merged = append(merged, line)
			continue
		}
		last.Units += line.Units
		if last.Units > record.MaxUnits {
			return nil, fault.Invalid("the Units of SKU %q add up to more than 10^12", line.SKU)
		}
	}
	for i := range merged {
		merged[i].SKU = strings.Clone(merged[i].SKU)
	}
	return merged, nil
}

// Rules checks a SKU's rules.
func Rules(r record.Rules) error {
	err := errors.Join(checkRange("PerBuyer", r.PerBuyer, 0), checkRange("OrdersPerSecond", r.OrdersPerSecond, 0),
		checkTime("Opens", r.Opens), checkTime("Closes", r.Closes))
	if err == nil && !r.Closes.IsZero() && r.Closes.Before(r.Opens) {
		return fault.Invalid("Closes is before Opens")
	}
	return err
}

func checkTime(what string, t time.Time) error {
	if !t.IsZero() && (t.UTC().Year() > 9999 || t.Before(time.UnixMilli(1))) {
		return fault.Invalid("%s is %v; it must lie after 1970 began and before the year 10000", what, t)
	}
	return nil
}

// Item checks a SKU to be created.
func Item(i record.Item) error {
	if err := Name("the SKU", i.SKU); err != nil {
		return err
	}
	if err := cmp.Or(checkRange("Units", i.Units, 0), Rules(i.Rules())); err != nil {
		return fmt.Errorf("%w (SKU %q)", err, i.SKU)
	}
	return nil
}

// SKUs checks a list of SKUs.
func SKUs(skus []string) error {
	for i, sku := range skus {
		if err := Name("the SKU", sku); err != nil {
			return fmt.Errorf("%w (index %d)", err, i)
		}
	}
	return Batch(len(skus))
}
