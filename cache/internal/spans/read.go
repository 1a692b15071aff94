package spans

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/flight"
)

// maxLinks bounds the loads of others that one read links to.
const maxLinks = 32

// result is the level that answered a key.
type result uint8

const (
	localHit result = iota
	redisHit
	staleHit
	filtered
	miss
	fallback
)

// words are those of the metric reads, which counts a fallback as a miss.
var words = [...]string{"local_hit", "redis_hit", "stale_hit", "filtered", "miss", "fallback"}

var results = map[flight.From]result{
	flight.FromRedis: redisHit, flight.FromStale: staleHit, flight.FromFilter: filtered,
	flight.FromSource: miss, flight.FromFallback: fallback,
}

// Read is the span of a Get or a GetMany. A nil Read does nothing, and stands for one that is not sampled too.
type Read struct {
	span   trace.Span
	many   bool
	keys   [len(words)]int
	linked map[*flight.Traced]bool
}

// Get starts the span of a Get.
func (t *Tracer) Get(ctx context.Context, strict bool) (context.Context, *Read) {
	return t.read(ctx, t.get, strict, false)
}

// GetMany starts the span of a GetMany.
func (t *Tracer) GetMany(ctx context.Context, strict bool) (context.Context, *Read) {
	return t.read(ctx, t.getMany, strict, true)
}

func (t *Tracer) read(ctx context.Context, name string, strict, many bool) (context.Context, *Read) {
	options := t.plain
	if strict {
		options = t.strict
	}
	ctx, span := t.tracer.Start(ctx, name, options...)
	if !span.IsRecording() {
		span.End()
		return ctx, nil
	}
	return ctx, &Read{span: span, many: many}
}

// LocalHits notes keys that process memory answered.
func (r *Read) LocalHits(n int) {
	if r != nil {
		r.keys[localHit] += n
	}
}

// Answered notes a key's outcome, and the flight that it waited for, if any. covered
// says that the caller got no error, which after a failed load is the Fallback's doing.
func (r *Read) Answered(o *flight.Outcome, waitedFor *flight.Flight, covered bool) {
	if r == nil {
		return
	}
	if o.Err != nil && covered {
		r.keys[fallback]++
	} else {
		r.keys[results[o.From]]++
	}
	if waitedFor != nil {
		r.link(waitedFor.Traced.Load())
	}
}

// link points to a load that is not this read's own child.
func (r *Read) link(to *flight.Traced) {
	if to == nil || to.Parent == r.span.SpanContext().SpanID() || r.linked[to] || len(r.linked) == maxLinks {
		return
	}
	if r.linked == nil {
		r.linked = map[*flight.Traced]bool{}
	}
	r.linked[to] = true
	r.span.AddLink(trace.Link{SpanContext: to.Load})
}

// End is deferred with the call's error, so that a panic in the application's code ends the span too.
func (r *Read) End(err *error) {
	if r == nil {
		return
	}
	for level, n := range r.keys {
		switch {
		case n == 0:
		case r.many:
			r.span.SetAttributes(attribute.Int(string(keysKey)+"."+words[level], n))
		default:
			r.span.SetAttributes(resultKey.String(words[level]))
		}
	}
	if !r.many && errors.Is(*err, cacheerr.ErrNotFound) {
		r.span.SetAttributes(foundKey.Bool(false))
	} else {
		fail(r.span, *err)
	}
	r.span.End()
}
