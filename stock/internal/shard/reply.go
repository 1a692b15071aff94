package shard

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/stock/internal/fault"
	"github.com/shopcache/shopcache/stock/internal/record"
)

// The replies of the orders script to one call, and what follows each word.
const (
	ReplyAccepted = ""        // an integer: the hold's deadline, or 0
	ReplyDone     = "done"    // the order, which this call changed
	ReplyFound    = "found"   // the order, which it did not
	ReplyRepeat   = "repeat"  // the order, if it is still known; this return was made before
	replyDeclare  = "declare" // the order, whose SKUs the call must bring
	ReplyMissing  = "missing" // lines: the SKUs that the shard has no share of
	ReplyShort    = "short"   // lines: the SKUs that it is short of, with what it has
	ReplyRate     = "rate"    // SKU, cap, Redis time, the permits granted this second
)

var errBacklog = fault.Unavailable(errors.New("the journal has MaxBacklog undelivered events"))

// Reply is the orders script's answer to one call. Its word says which fields are set.
type Reply struct {
	Word  string
	Order record.Order
	Lines []record.Line

	SKU               string
	Rate, At, Granted int64
}

// parseReply returns final refusals as errors.
func parseReply(message rueidis.RedisMessage) (Reply, error) {
	if message.IsInt64() {
		deadline, _ := message.ToInt64()
		return Reply{Order: record.Order{Deadline: deadline}}, nil
	}
	f := record.Fields{Rest: Text(message)}
	r := Reply{Word: f.Word()}
	switch r.Word {
	case ReplyDone, ReplyFound, replyDeclare:
		r.Order = f.Order()
	case ReplyRepeat:
		if f.Rest != "" {
			r.Order = f.Order()
		}
	case ReplyMissing, ReplyShort:
		r.Lines = f.Lines()
	case ReplyRate:
		r.SKU, r.Rate, r.At, r.Granted = f.Word(), f.Int(), f.Int(), f.Int()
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
	case "excess":
		return &fault.Refusal{Reason: fault.ErrReturnLimit, SKU: record.Unescape(f.Word()), Left: f.Int()}
	case "backlog":
		return errBacklog
	case "unknown":
		return fault.ErrUnknownOrder
	case "conflict":
		return fmt.Errorf("%w: the return's ID was used for another request", fault.ErrConflict)
	case "unreadable":
		return fmt.Errorf("%w: the order or one of its SKUs", fault.ErrUnreadable)
	}
	return Unexpected(word)
}

// RateRefusal refuses until the second in which Redis answered is over.
func (r Reply) RateRefusal() error {
	wait := time.Duration(1000-r.At%1000) * time.Millisecond
	return &fault.Refusal{Reason: fault.ErrRateLimit, SKU: record.Unescape(r.SKU), Limit: r.Rate, RetryAfter: wait}
}

// Receipt describes the order that a later call found or changed.
func (r Reply) Receipt() record.Receipt {
	return r.Order.Receipt(r.Word == ReplyRepeat || r.Word == ReplyFound && r.Order.EndedAs() == nil)
}
