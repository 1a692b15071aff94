package settings

import (
	"context"
	"log/slog"
)

// Logger labels the configured logger. Without one, warnings and errors go to slog.Default.
func Logger(logger *slog.Logger, kind, name string) *slog.Logger {
	if logger == nil {
		logger = slog.New(warnings(func() slog.Handler { return slog.Default().Handler() }))
	}
	return logger.With(kind, name)
}

// warnings passes warnings and errors on. It looks its handler up for each
// record, since a program may call slog.SetDefault after it has called New.
type warnings func() slog.Handler

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w().Enabled(ctx, level)
}

func (w warnings) Handle(ctx context.Context, record slog.Record) error {
	return w().Handle(ctx, record)
}

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnings(func() slog.Handler { return w().WithAttrs(attrs) })
}

func (w warnings) WithGroup(name string) slog.Handler {
	return warnings(func() slog.Handler { return w().WithGroup(name) })
}
