package demo

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func scrape(t *testing.T, c client) string {
	t.Helper()
	response, err := c.http.Get(c.url + "/metrics")
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", text)
	return string(text)
}

func TestEachInstanceServesItsOwnMetrics(t *testing.T) {
	redis := embeddedRedis(t)
	s := stageOn(t, redis, redis)
	_, err := newVisitor(s.cached).view(t.Context(), 1, 7)
	require.NoError(t, err)

	name := s.Database.ShopName
	for instance, c := range s.cached {
		text := scrape(t, c)
		assert.Regexp(t, fmt.Sprintf(`\nshopcache_cache_loads_total\{name="%s.prices".*\} %d\n`, name, instance), text)
		assert.Regexp(t, fmt.Sprintf(`\nshopcache_cache_local_entries\{name="%s.prices".*\} %d\n`, name, instance), text)
		for _, object := range [][2]string{
			{"cache", name + ".descriptions"}, {"outbox", name},
			{"cache", s.saleName() + ".levels"}, {"bloom", name + ".products"},
			{"hotkey", name + ".prices"}, {"stock", s.saleName()}, {"cart", s.saleName()}, {"lock", s.saleName()},
			{"limiter", s.saleName()}, {"room", s.saleName() + ".504"},
		} {
			assert.Regexp(t, fmt.Sprintf(`\nshopcache_%s_\w+\{.*name="%s"`, object[0], object[1]), text)
		}
	}
}
