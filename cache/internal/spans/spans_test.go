package spans_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const patience = 30 * time.Second

type config = cache.Config[string, string]

func TestMain(m *testing.M) { redistest.Main(m) }

// rig is a traced Loader. Its keys and values all say "private".
type rig struct {
	*testing.T
	*cache.Loader[string, string]
	spans  *tracetest.SpanRecorder
	tracer trace.Tracer
}

func load(_ context.Context, key string) (string, error) {
	switch key {
	case "private absent":
		return "", cache.ErrNotFound
	case "private broken", "private covered":
		return "", fmt.Errorf("no table for %s", key)
	}
	return "private value", nil
}

func newRig(t *testing.T, cfg config) rig {
	t.Parallel()
	r := rig{T: t, spans: tracetest.NewSpanRecorder()}
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(r.spans))
	r.tracer = provider.Tracer("shop")
	cfg.Name, cfg.TracerProvider, cfg.RedisTimeout, cfg.LocalTTL = "rows", provider, patience, time.Hour
	var err error
	r.Loader, err = cache.New(redistest.Start(t, redistest.Single).Client(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, r.Close())
		assert.Len(t, r.spans.Ended(), len(r.spans.Started()), "every span ends")
		assert.NotContains(t, fmt.Sprintf("%+v", tracetest.SpanStubsFromReadOnlySpans(r.spans.Ended())), "private")
	})
	require.Eventually(t, func() bool { return r.Stats().Subscribed }, patience, time.Millisecond)
	return r
}

func (r rig) ended(name string) []sdk.ReadOnlySpan {
	return slices.DeleteFunc(r.spans.Ended(), func(s sdk.ReadOnlySpan) bool { return s.Name() != name })
}

func (r rig) last(name string) sdk.ReadOnlySpan {
	r.Helper()
	spans := r.ended(name)
	require.NotEmpty(r, spans, name)
	return spans[len(spans)-1]
}

// labels spells a span's attributes, but for the cache's name.
func (r rig) labels(s sdk.ReadOnlySpan) string {
	set := attribute.NewSet(s.Attributes()...)
	name, _ := set.Value("shopcache.name")
	assert.Equal(r, "rows", name.AsString())
	assert.Equal(r, set.HasValue("error.type"), s.Status().Code == codes.Error)
	set, _ = set.Filter(func(kv attribute.KeyValue) bool { return kv.Key != "shopcache.name" })
	return strings.ReplaceAll(set.Encoded(attribute.DefaultEncoder()), "shopcache.", "")
}

func (r rig) get(get func(context.Context, string) (string, error), key string) string {
	_, _ = get(r.Context(), key)
	return r.labels(r.last("cache.Get rows"))
}

type filter struct{}

func (filter) MayContain(_ context.Context, key string) bool { return key != "private unknown" }
func (filter) Add(context.Context, ...string) error          { return nil }

func TestAReadSaysWhatAnswered(t *testing.T) {
	r := newRig(t, config{Load: load, Filter: filter{}, Fallback: func(_ context.Context, key string, cause error) (string, error) {
		if key == "private covered" {
			return "private stand-in", nil
		}
		return "", cause
	}})
	assert.Equal(t, "result=miss", r.get(r.Get, "private"))
	assert.Equal(t, "result=local_hit", r.get(r.Get, "private"))
	assert.Equal(t, "result=redis_hit,strict=true", r.get(r.Strict().Get, "private"))
	assert.Equal(t, "found=false,result=miss", r.get(r.Get, "private absent"))
	assert.Equal(t, "keys=1,purpose=read", r.labels(r.last("cache.Load rows")), "a missing row is no failure")
	assert.Equal(t, "found=false,result=local_hit", r.get(r.Get, "private absent"))
	assert.Equal(t, "found=false,result=filtered", r.get(r.Get, "private unknown"))
	assert.Equal(t, "error.type=source,result=miss", r.get(r.Get, "private broken"))
	assert.Equal(t, "result=fallback", r.get(r.Get, "private covered"))
	assert.Equal(t, "error.type=source,keys=1,purpose=read", r.labels(r.last("cache.Load rows")))
	assert.Equal(t, "error.type=invalid", r.get(r.Get, strings.Repeat("private", 200)))

	_, err := r.GetMany(t.Context(), []string{"private", "private absent", "private unknown", "private 1", "private 2", "private 3"})
	require.NoError(t, err)
	assert.Equal(t, "keys.filtered=1,keys.local_hit=2,keys.miss=3", r.labels(r.last("cache.GetMany rows")))
}

func TestALoadLiesBetweenItsReadAndItsQuery(t *testing.T) {
	var r rig
	r = newRig(t, config{Load: func(ctx context.Context, key string) (string, error) {
		_, query := r.tracer.Start(ctx, "query")
		defer query.End()
		return load(ctx, key)
	}})
	ctx, request := r.tracer.Start(t.Context(), "request")
	_, err := r.Get(ctx, "private")
	require.NoError(t, err)
	request.End()

	parent := request.SpanContext()
	for _, name := range []string{"cache.Get rows", "cache.Load rows", "query"} {
		assert.Equal(t, parent, r.last(name).Parent(), name)
		parent = r.last(name).SpanContext()
	}
	assert.Empty(t, r.last("cache.Get rows").Links())
}

func TestALoadOutlivesItsReadAndOthersLinkToIt(t *testing.T) {
	began, release := make(chan struct{}), make(chan struct{})
	r := newRig(t, config{
		SoftTimeout: time.Millisecond,
		Fallback: func(ctx context.Context, _ string, _ error) (string, error) {
			select {
			case <-began:
			case <-ctx.Done():
			}
			return "private stand-in", nil
		},
		Load: func(ctx context.Context, key string) (string, error) {
			close(began)
			<-release
			return load(ctx, key)
		},
	})
	assert.Equal(t, "result=fallback", r.get(r.Get, "private"))
	// A read whose SoftTimeout passes before it has joined the flight has waited for nothing.
	require.Eventually(t, func() bool {
		return r.get(r.Get, "private") == "result=fallback" && len(r.last("cache.Get rows").Links()) > 0
	}, patience, time.Millisecond)
	assert.Empty(t, r.ended("cache.Load rows"))
	close(release)
	require.Eventually(t, func() bool { return len(r.ended("cache.Load rows")) == 1 }, patience, time.Millisecond)

	first, joiner, shared := r.ended("cache.Get rows")[0], r.last("cache.Get rows"), r.last("cache.Load rows")
	assert.Equal(t, first.SpanContext(), shared.Parent())
	assert.Equal(t, shared.SpanContext(), joiner.Links()[0].SpanContext)
}

func TestAStaleHitIsTheParentOfItsRefresh(t *testing.T) {
	r := newRig(t, config{Load: load, TTL: 20 * time.Millisecond, StaleWhileRevalidate: time.Hour})
	require.Eventually(t, func() bool { return r.get(r.Get, "private") == "result=stale_hit" }, patience, 5*time.Millisecond)
	require.Eventually(t, func() bool { return len(r.ended("cache.Load rows")) == 2 }, patience, time.Millisecond)
	assert.Equal(t, "keys=1,purpose=background", r.labels(r.last("cache.Load rows")))
	assert.Equal(t, r.last("cache.Get rows").SpanContext(), r.last("cache.Load rows").Parent())
}

func TestTheSpanOfALoadThatHangsEndsAtLoadTimeout(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	r := newRig(t, config{LoadTimeout: 10 * time.Millisecond, Load: func(context.Context, string) (string, error) {
		<-release
		return "", nil
	}})
	assert.Equal(t, "error.type=timeout,result=miss", r.get(r.Get, "private"))
	assert.Equal(t, "error.type=timeout,keys=1,purpose=read", r.labels(r.last("cache.Load rows")))
}
