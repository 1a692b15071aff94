package shard

import (
	"errors"
	"fmt"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// The answers to a call on an order, and what follows each word.
const (
	ReplyAccepted = ""
	ReplyFound    = "found"   // the order, which this call did not change
	ReplyMissing  = "missing" // lines: the SKUs that the shard has no share of
	ReplyShort    = "short"   // lines: the SKUs that it is short of, with what it has, or -1 if that settles nothing
	ReplyRate     = "rate"    // the SKU, its cap, and the shard's permits

	ReplyStale = "stale" // nothing; the hold that was to be amended has changed

	// Only an Intent gives these, and an amendment the first.
	ReplyDone      = "done"      // the order, which this call changed
	ReplyRepeat    = "repeat"    // the order, if it is still known; this request was made before
	ReplyPinned    = "pinned"    // the order, on which this call must wait for the database
	ReplyForgotten = "forgotten" // the order, if any, the time and the position; the Archive must be asked
)

var errBacklog = fault.Unavailable(errors.New("the journal has MaxBacklog undelivered events"))

// Reply is the answer to one call on an order. Its word says which fields are set.
type Reply struct {
	Word  string
	At    int64 // Redis's time, for a new order
	Order record.Order
	Lines []record.Line

	Raw      string // the record that an Intent was decided on
	Position int64  // the shard's

	SKU     string
	Rate    int64
	Permits record.Permits
}

// parseReply reads an answer of lua/place.lua. It returns final refusals as errors.
func parseReply(text string, now int64) (Reply, error) {
	if text == ReplyAccepted {
		return Reply{At: now}, nil
	}
	f := record.Fields{Rest: text}
	r := Reply{Word: f.Word(), At: now}
	switch r.Word {
	case ReplyStale:
	case ReplyFound, ReplyDone:
		r.Order = f.Order()
	case ReplyMissing, ReplyShort:
		r.Lines = f.Lines()
	case ReplyRate:
		r.SKU, r.Rate, r.Permits = f.Word(), f.Int(), record.Permits(f.Word())
	default:
		return r, refusal(r.Word, &f)
	}
	return r, f.Check("an order")
}

func refusal(word string, f *record.Fields) error {
	switch word {
	case "closed":
		return &fault.Refusal{Reason: fault.ErrNotOnSale, SKU: record.Unescape(f.Word()), Opens: record.FromMillis(f.Int()), Closes: record.FromMillis(f.Int())}
	case "limit":
		sku, limit, bought := record.Unescape(f.Word()), f.Int(), f.Int()
		return &fault.Refusal{Reason: fault.ErrBuyerLimit, SKU: sku, Limit: limit, Left: max(limit-bought, 0)}
	case "backlog":
		return errBacklog
	case "unreadable":
		return fmt.Errorf("%w: one of the order's SKUs", fault.ErrUnreadable)
	}
	return Unexpected(word)
}

// Receipt describes the order that a later call found or changed.
func (r *Reply) Receipt() record.Receipt {
	return r.Order.Receipt(r.Word == ReplyRepeat || r.Word == ReplyFound && r.Order.EndedAs() == nil)
}
