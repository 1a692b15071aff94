package cache_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func warnings() *journal { return &journal{level: slog.LevelWarn} }

// loggedOnce waits for a line, and checks that it is the only one.
func (f *fixture) loggedOnce(logs *journal, text string) {
	f.Helper()
	f.await("a log line", func() bool { return len(logs.all()) > 0 })
	require.Len(f, logs.all(), 1)
	assert.Contains(f, logs.all()[0].text, text)
}

func TestHealthyRunLogsNothing(t *testing.T) {
	everywhere(t, func(f *fixture) {
		logs := warnings()
		a := f.instance(logs.attach, revalidate, hot)
		f.getMany(a, 1, 2).value()
		f.change(a, "v2")
		require.NoError(f, a.Write(f.Context(), 1, f.commit("v3")))
		require.NoError(f, a.Refresh(f.Context(), 1))
		f.warm(a, 1, 3).value()
		f.check(a, 10).value()
		require.NoError(f, a.Clear(f.Context()))
		require.NoError(f, a.Close())
		assert.Empty(f, logs.all())
	})
}

func explode() { panic("boom") }

func TestPanicIsLoggedWithItsStack(t *testing.T) {
	t.Parallel()
	srv, _ := inputMini(t)
	for _, panics := range []option{
		func(c *config) { c.Load = func(context.Context, int) (string, error) { explode(); return "", nil } },
		func(c *config) { c.TTLFor = func(int, string) time.Duration { explode(); return 0 } },
		func(c *config) { c.Clone = func(string) string { explode(); return "" } },
	} {
		f, logs := newFixture(t, srv), warnings()
		a := f.instance(logs.attach, panics)
		for range 2 {
			require.ErrorContains(f, f.get(a.Get, 1).failure(), "boom")
		}
		f.loggedOnce(logs, "cache_test.explode")
	}
}

func TestFailureThatNoCallerSeesIsLogged(t *testing.T) {
	t.Parallel()
	srv, _ := inputMini(t)
	for _, covers := range []option{fallback, staleIfError, revalidate} {
		f, logs := newFixture(t, srv), warnings()
		f.leaveStale()
		f.db.fail(errSource)
		a := f.instance(logs.attach, covers)
		for range 3 {
			f.get(a.Get, 1).value()
		}
		f.loggedOnce(logs, errSource.Error())
	}
}

func TestRefusalByRedisIsLogged(t *testing.T) {
	t.Parallel()
	srv, _ := inputMini(t)
	f, logs := newFixture(t, srv), warnings()
	client, _ := f.refusing(" 0 json/") // only a fill holds this
	a := f.instanceOn(client, logs.attach)
	f.getMany(a, 1, 2).value()
	f.await("the warning", func() bool { return len(logs.about(f.id(1)))+len(logs.about(f.id(2))) == 1 })
}
