package service

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// Trouble logs when repeated work starts to fail and when it works again, and
// nothing in between. It is safe for concurrent use.
type Trouble struct {
	Logger *slog.Logger
	Begins string // logged as a warning, such as "saving carts fails"
	Ends   string // logged as information, such as "saving carts works again"

	state atomic.Int32
}

// TroubleWith returns the Trouble of some work, such as "saving carts".
func TroubleWith(logger *slog.Logger, work string) *Trouble {
	return &Trouble{Logger: logger, Begins: work + " fails; retrying", Ends: work + " works again"}
}

const (
	working int32 = iota
	failing
	panicking
)

// Note takes the result of one attempt. A panic is a state of its own, so that
// its stack is logged even if the work was failing already. A failure after ctx
// has ended says nothing about the work, and is ignored.
func (t *Trouble) Note(ctx context.Context, err error, attrs ...slog.Attr) {
	_, panicked := errors.AsType[*PanicError](err)
	switch {
	case err == nil:
		if t.state.Load() != working && t.state.Swap(working) != working {
			t.Logger.LogAttrs(ctx, slog.LevelInfo, t.Ends, attrs...)
		}
	case panicked:
		if t.state.Swap(panicking) != panicking {
			t.Logger.LogAttrs(ctx, slog.LevelError, t.Begins, append(attrs, slog.Any("error", err), StackOf(err))...)
		}
	case ctx.Err() == nil:
		if t.state.CompareAndSwap(working, failing) {
			t.Logger.LogAttrs(ctx, slog.LevelWarn, t.Begins, append(attrs, slog.Any("error", err))...)
		}
	}
}

// Repeat calls work until ctx ends, and notes each result. The pauses vary around
// the given one, so that instances drift apart and seldom do the same work.
func (t *Trouble) Repeat(ctx context.Context, pause time.Duration, work func(context.Context) error) {
	for Sleep(ctx, pause/2+rand.N(pause)) {
		t.Note(ctx, work(ctx))
	}
}
