package cart

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/shopcache/shopcache/internal/errs"
)

const (
	maxNameBytes      = 256
	maxAttributeBytes = 1024
	maxOps            = 1000
	maxCartLines      = 10_000
	// maxNumber keeps the sum of maxOps changes within what Lua counts exactly.
	maxNumber = 1_000_000_000_000
	idLength  = 10
)

// The verbs of lua/update.lua, and of the Ops that are not sent as operations.
const (
	verbAdd       = "add"
	verbSet       = "set"
	verbSelect    = "select"
	verbSelectAll = "selectall"
	verbClear     = "clear"
	verbBought    = "bought"
	verbVersion   = "version"
	verbOnce      = "once"
)

// Op is one step of an Update.
type Op struct {
	verb         string
	sku, variant string // sku also carries the ID of Once
	number       int64
	attributes   string
	attributed   bool
	bought       []Line
}

// Add changes a line's quantity by delta. A line that reaches 0 or less is removed.
func Add(sku string, delta int64) Op { return Op{verb: verbAdd, sku: sku, number: delta} }

// SetQuantity sets a line's quantity. Zero removes the line.
func SetQuantity(sku string, quantity int64) Op { return Op{verb: verbSet, sku: sku, number: quantity} }

// Remove removes a line, if it is there.
func Remove(sku string) Op { return SetQuantity(sku, 0) }

// RemoveBought takes the lines' quantities out of the cart after a checkout, so
// that what was added meanwhile stays. Pair it with Once.
func RemoveBought(lines ...Line) Op { return Op{verb: verbBought, bought: slices.Clone(lines)} }

// Select marks a line for checkout, or unmarks it, if it is there.
func Select(sku string, selected bool) Op {
	return Op{verb: verbSelect, sku: sku, number: flag(selected)}
}

// SelectAll is Select for every line.
func SelectAll(selected bool) Op { return Op{verb: verbSelectAll, number: flag(selected)} }

// Clear removes every line.
func Clear() Op { return Op{verb: verbClear} }

// IfVersion refuses the Update with ErrVersionMismatch unless the cart is at this
// version. Zero means that there is no cart.
func IfVersion(version int64) Op { return Op{verb: verbVersion, number: version} }

// Once makes a repeat of the Update change nothing and return the cart as it is
// now. It is checked before IfVersion. A cart keeps 2,000 such IDs, and Updates
// without one do not count against that.
func Once(requestID string) Op { return Op{verb: verbOnce, sku: requestID} }

// WithVariant aims Add, SetQuantity, Remove or Select at the SKU's line with this
// variant, of up to 256 bytes. Without it they mean the line with none.
func (op Op) WithVariant(variant string) Op {
	op.variant = variant
	return op
}

// WithAttributes makes Add or SetQuantity replace the line's attributes by up to
// 1,024 bytes of any kind. Without it the line keeps those that it has.
func (op Op) WithAttributes(attributes string) Op {
	op.attributes, op.attributed = attributes, true
	return op
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func checkName(what, name string) error {
	if name == "" || len(name) > maxNameBytes {
		return errs.Wrapf(ErrInvalid, "%s has %d bytes; it must have 1 to %d", what, len(name), maxNameBytes)
	}
	return nil
}

func (op Op) check() error {
	changesQuantity := op.verb == verbAdd || op.verb == verbSet
	namesLine := changesQuantity || op.verb == verbSelect
	switch {
	case op.verb == "":
		return errs.Wrapf(ErrInvalid, "the Op is the zero value")
	case op.variant != "" && !namesLine:
		return errs.Wrapf(ErrInvalid, "WithVariant fits only Add, SetQuantity, Remove and Select")
	case op.attributed && !changesQuantity:
		return errs.Wrapf(ErrInvalid, "WithAttributes fits only Add and SetQuantity")
	case len(op.variant) > maxNameBytes:
		return errs.Wrapf(ErrInvalid, "the variant has %d bytes; the limit is %d", len(op.variant), maxNameBytes)
	case len(op.attributes) > maxAttributeBytes:
		return errs.Wrapf(ErrInvalid, "the attributes have %d bytes; the limit is %d", len(op.attributes), maxAttributeBytes)
	case changesQuantity && (op.number > maxNumber || op.number < -maxNumber):
		return errs.Wrapf(ErrInvalid, "the quantity %d overflows; the limit is 10^12", op.number)
	case op.verb == verbSet && op.number < 0:
		return errs.Wrapf(ErrInvalid, "the quantity %d is negative", op.number)
	case op.verb == verbOnce:
		return checkName("the request's ID", op.sku)
	case namesLine:
		return checkName("the SKU", op.sku)
	}
	return nil
}

// update is a list of Ops as lua/update.lua takes it.
type update struct {
	id, version string
	operations  []string
	bought      int
}

func compile(ops []Op) (update, error) {
	var u update
	if len(ops) > maxOps {
		return u, errs.Wrapf(ErrInvalid, "there are %d operations; the limit is %d", len(ops), maxOps)
	}
	for i, op := range ops {
		if err := u.add(op); err != nil {
			return u, fmt.Errorf("%w (operation %d)", err, i)
		}
	}
	return u, nil
}

func (u *update) add(op Op) error {
	if err := op.check(); err != nil {
		return err
	}
	switch op.verb {
	case verbOnce:
		return setOnce(&u.id, "Once", requestID(op.sku))
	case verbVersion:
		return setOnce(&u.version, "IfVersion", strconv.FormatInt(op.number, 10))
	case verbBought:
		return u.removeBought(op.bought)
	}
	attributes := "="
	if op.attributed {
		attributes = formatAttributes(op.attributes)
	}
	u.operations = append(u.operations,
		op.verb+" "+strconv.FormatInt(op.number, 10)+" "+formatName(op.sku, op.variant)+" "+attributes)
	return nil
}

func (u *update) removeBought(lines []Line) error {
	u.bought += len(lines)
	if u.bought > maxCartLines {
		return errs.Wrapf(ErrInvalid, "RemoveBought has %d lines; the limit is %d", u.bought, maxCartLines)
	}
	for _, line := range lines {
		if line.Quantity < 1 {
			return errs.Wrapf(ErrInvalid, "the bought quantity %d is not positive", line.Quantity)
		}
		if err := u.add(Add(line.SKU, -line.Quantity).WithVariant(line.Variant)); err != nil {
			return err
		}
	}
	return nil
}

func setOnce(field *string, what, value string) error {
	*field = cmp.Or(*field, value)
	if *field != value {
		return errs.Wrapf(ErrInvalid, "there are two different %s", what)
	}
	return nil
}

// requestID shortens a caller's ID to 60 bits, which tell a cart's IDs apart. The
// hash is part of the stored format.
func requestID(id string) string {
	digest := sha256.Sum256([]byte(id))
	return shortID([8]byte(digest[:8]))
}

func newID() string {
	var random [8]byte
	binary.LittleEndian.PutUint64(random[:], rand.Uint64())
	return shortID(random)
}

func shortID(bits [8]byte) string {
	var text [11]byte
	base64.RawURLEncoding.Encode(text[:], bits[:])
	return string(text[:idLength])
}
