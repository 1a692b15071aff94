package stock

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/rueidis"
)

// The replies of the orders script to one call, and what follows each word.
const (
	replyAccepted = ""        // an integer: the hold's deadline, or 0
	replyDone     = "done"    // the order, which this call changed
	replyFound    = "found"   // the order, which it did not
	replyRepeat   = "repeat"  // the order, if it is still known; this return was made before
	replyDeclare  = "declare" // the order, whose SKUs the call must bring
	replyMissing  = "missing" // lines: the SKUs that the shard has no share of
	replyShort    = "short"   // lines: the SKUs that it is short of, with what it has
	replyRate     = "rate"    // SKU, cap, Redis time, the permits granted this second
)

var errBacklog = unavailable(errors.New("the journal has MaxBacklog undelivered events"))

type reply struct {
	word  string
	order record
	lines []Line

	sku               string
	rate, at, granted int64
}

// parseReply returns final refusals as errors.
func parseReply(message rueidis.RedisMessage) (reply, error) {
	if message.IsInt64() {
		deadline, _ := message.ToInt64()
		return reply{order: record{deadline: deadline}}, nil
	}
	f := fields{rest: text(message)}
	r := reply{word: f.word()}
	switch r.word {
	case replyDone, replyFound, replyDeclare:
		r.order = f.record()
	case replyRepeat:
		if f.rest != "" {
			r.order = f.record()
		}
	case replyMissing, replyShort:
		r.lines = f.lines()
	case replyRate:
		r.sku, r.rate, r.at, r.granted = f.word(), f.int(), f.int(), f.int()
	default:
		return r, refusal(r.word, &f)
	}
	return r, f.check("an order")
}

func refusal(word string, f *fields) error {
	switch word {
	case "closed":
		return &RefusalError{Reason: ErrNotOnSale, SKU: unescape(f.word()), Opens: fromMillis(f.int()), Closes: fromMillis(f.int())}
	case "limit":
		sku, limit, bought := unescape(f.word()), f.int(), f.int()
		return &RefusalError{Reason: ErrBuyerLimit, SKU: sku, Limit: limit, Left: max(limit-bought, 0)}
	case "excess":
		return &RefusalError{Reason: ErrReturnLimit, SKU: unescape(f.word()), Left: f.int()}
	case "backlog":
		return errBacklog
	case "unknown":
		return ErrUnknownOrder
	case "conflict":
		return fmt.Errorf("%w: the return's ID was used for another request", ErrConflict)
	case "unreadable":
		return fmt.Errorf("%w: the order or one of its SKUs", ErrUnreadable)
	}
	return unexpected(word)
}

// withRequested adds to a refusal the units that the call asked for.
func withRequested(err error, lines []Line) error {
	if r, ok := errors.AsType[*RefusalError](err); ok && !errors.Is(r.Reason, ErrNotOnSale) {
		r.Requested = unitsOf(lines, r.SKU)
	}
	return err
}

func unitsOf(lines []Line, sku string) int64 {
	for _, line := range lines {
		if line.SKU == sku {
			return line.Units
		}
	}
	return 0
}

// rateRefusal refuses until the second in which Redis answered is over.
func (r reply) rateRefusal() error {
	wait := time.Duration(1000-r.at%1000) * time.Millisecond
	return &RefusalError{Reason: ErrRateLimit, SKU: unescape(r.sku), Limit: r.rate, RetryAfter: wait}
}

// endedAs returns the error for an order that was cancelled or has expired.
func (r record) endedAs() error {
	switch r.state {
	case orderCancelled:
		return ErrCancelled
	case orderExpired:
		return ErrExpired
	}
	return nil
}
