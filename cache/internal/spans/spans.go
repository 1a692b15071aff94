// Package spans traces the reads and loads of one Loader through OpenTelemetry.
//
// A span holds no key, tag or value, since any of them can be personal data. Nor does it hold
// an error's text, which can quote them. It has only the cache's name, counts and fixed words.
package spans

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/flight"
)

const (
	nameKey    attribute.Key = "shopcache.name"
	strictKey  attribute.Key = "shopcache.strict"
	resultKey  attribute.Key = "shopcache.result"
	foundKey   attribute.Key = "shopcache.found"
	keysKey    attribute.Key = "shopcache.keys"
	purposeKey attribute.Key = "shopcache.purpose"
	errorKey   attribute.Key = "error.type"
)

// Tracer starts the spans of one cache. Without a provider it is nil, and must not be called.
type Tracer struct {
	tracer             trace.Tracer
	get, getMany, load string
	plain, strict      []trace.SpanStartOption
}

// New returns nil for a nil provider.
func New(provider trace.TracerProvider, cache string) *Tracer {
	if provider == nil {
		return nil
	}
	name := nameKey.String(cache)
	return &Tracer{
		tracer: provider.Tracer("github.com/shopcache/shopcache/cache"),
		get:    "cache.Get " + cache, getMany: "cache.GetMany " + cache, load: "cache.Load " + cache,
		plain:  []trace.SpanStartOption{trace.WithAttributes(name)},
		strict: []trace.SpanStartOption{trace.WithAttributes(name, strictKey.Bool(true))},
	}
}

// Load is the span of one call of the source. The zero Load does nothing.
type Load struct{ span trace.Span }

// Load starts a child of the read whose ctx the load has, even if that read has ended. The
// flights learn of the span, so that the other reads that wait for them can link to it.
func (t *Tracer) Load(ctx context.Context, flights []*flight.Flight, purpose string) (context.Context, Load) {
	parent := trace.SpanContextFromContext(ctx)
	ctx, span := t.tracer.Start(ctx, t.load, t.plain...)
	if span.IsRecording() {
		span.SetAttributes(keysKey.Int(len(flights)), purposeKey.String(purpose))
		traced := &flight.Traced{Load: span.SpanContext(), Parent: parent.SpanID()}
		for _, f := range flights {
			f.Traced.Store(traced)
		}
	}
	return ctx, Load{span}
}

// End ends the span when the Loader stops waiting for the source.
func (l Load) End(err error) {
	if l.span != nil {
		fail(l.span, err)
		l.span.End()
	}
}

// causes are the values of error.type. A rest wraps the failure that led to it, so the order counts.
var causes = []struct {
	err  error
	word string
}{
	{cacheerr.ErrResting, "resting"},
	{cacheerr.ErrOverloaded, "overloaded"},
	{cacheerr.ErrClosed, "closed"},
	{cacheerr.ErrInvalid, "invalid"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
	{cacheerr.ErrUnavailable, "unavailable"},
}

func fail(span trace.Span, err error) {
	if err == nil {
		return
	}
	word := "source"
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			word = cause.word
			break
		}
	}
	span.SetAttributes(errorKey.String(word))
	span.SetStatus(codes.Error, word)
}
