package bloom_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// freezingLog stops the goroutine that follows Redis, when that warns of a full filter.
type freezingLog struct{ *gate }

func (l freezingLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "past its capacity") {
		l.hold()
	}
	return len(line), nil
}

// A process that wakes from a freeze can be asked before it has heard or checked anything.
func TestACopyThatNobodyHasCheckedMeansMaybe(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.cfg.Capacity = 100
		a, frozen := f.built(), newGate(t)
		f.cfg.Logger = slog.New(slog.NewTextHandler(freezingLog{frozen}, nil))
		b := f.ready(f.on(lossyClient{f.client, func(string) bool { return !frozen.passed.Load() }}))
		require.NoError(t, a.Add(t.Context(), numbered("k", 150)...))
		<-frozen.reached

		missed := denied(b, numbered("late", 100))
		if missed != "" { // or else this machine was so slow that the copy has lapsed already
			require.NoError(t, a.Add(t.Context(), missed))
		}
		eventually(t, "the copy lapses", func() bool { return !b.Ready() && !denies(b, missed) })

		frozen.open()
		f.ready(b)
	})
}
