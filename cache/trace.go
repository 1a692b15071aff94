package cache

import (
	"context"
	"log/slog"
)

// trace logs one step of a key at debug level.
func (l *Loader[K, V]) trace(ctx context.Context, step, id, result string) {
	if l.tracing(ctx) {
		l.logger.LogAttrs(ctx, slog.LevelDebug, step, slog.String("key", id), slog.String("result", result))
	}
}

func (l *Loader[K, V]) tracing(ctx context.Context) bool {
	return l.cfg.Logger != nil && l.logger.Enabled(ctx, slog.LevelDebug)
}

func (o *outcome[V]) String() string {
	switch {
	case o.err != nil:
		return "failed"
	case o.origin == fromStale:
		return "stale hit"
	case o.exclusive:
		return "loaded, not stored"
	case o.origin == fromRedis:
		return "Redis hit"
	case o.origin == fromFilter:
		return "filtered"
	}
	return "loaded"
}
