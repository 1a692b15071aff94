package settings_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/settings"
)

func TestName(t *testing.T) {
	for _, name := range []string{"a", "Shop_1.items-eu", strings.Repeat("n", 128)} {
		assert.NoError(t, settings.Name("Field", name))
	}
	assert.EqualError(t, settings.Name("Field", ""), "Field is required")
	assert.EqualError(t, settings.Name("Field", strings.Repeat("n", 129)), "Field has 129 bytes; the limit is 128")
	for _, name := range []string{"a:b", "a b", "a*", "a?", "[a]", `a\`, "{a}", "a\n", "é", "\xff"} {
		err := settings.Name("Field", name)
		assert.ErrorContains(t, err, "Field")
		assert.NotContains(t, err.Error(), "\n")
	}
}

func TestDuration(t *testing.T) {
	for given, want := range map[time.Duration]time.Duration{
		0: time.Minute, time.Millisecond: time.Millisecond, settings.MaxDuration: settings.MaxDuration,
	} {
		assert.NoError(t, settings.Duration("Field", &given, time.Minute))
		assert.Equal(t, want, given)
	}
	for _, given := range []time.Duration{-time.Second, 30, time.Millisecond - 1, settings.MaxDuration + 1} {
		assert.ErrorContains(t, settings.Duration("Field", &given, time.Minute), "Field is "+given.String())
	}
}

func TestCount(t *testing.T) {
	for given, want := range map[int]int{0: 5, 1: 1, 10: 10} {
		assert.NoError(t, settings.Count("Field", &given, 5, 10))
		assert.Equal(t, want, given)
	}
	assert.EqualError(t, settings.Count("Field", new(-1), 5, 10), "Field is -1; it must be between 1 and 10")
	assert.EqualError(t, settings.Count("Field", new(11), 5, 10), "Field is 11; it must be between 1 and 10")
}

func TestLogger(t *testing.T) {
	var log strings.Builder
	settings.Logger(slog.New(slog.NewTextHandler(&log, nil)), "cache", "items").Info("hello")
	assert.Contains(t, log.String(), "msg=hello cache=items")
}

func TestWithoutALoggerWarningsGoToTheDefaultOfTheMoment(t *testing.T) {
	logger := settings.Logger(nil, "cache", "items").With("primary", "a")

	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	logger.Info("fine")
	assert.Empty(t, log.String())
	logger.Warn("trouble", "error", "EOF")
	assert.Contains(t, log.String(), "level=WARN msg=trouble cache=items primary=a error=EOF")
}
