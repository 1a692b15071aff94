package bloom_test

import (
	"log/slog"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
)

// inScene returns a fleet with default settings, on a server that is about to suffer a fault.
func inScene(t *testing.T, fault redistest.Fault) (*fleet, *redistest.Scene) {
	t.Parallel()
	scene, log := redistest.StartScene(t, redistest.OneAddress, fault), &logBuffer{}
	cfg := bloom.Config{Name: "ids", Capacity: 10_000, Logger: slog.New(slog.NewTextHandler(log, nil))}
	return &fleet{t, scene.Server, scene.Client(t), cfg, log}, scene
}

// delivered adds keys one by one, and waits until Redis has them.
func (f *fleet) delivered(filter *bloom.Filter, added ...string) {
	for _, key := range added {
		if err := filter.Add(f.t.Context(), key); err != nil {
			require.ErrorIs(f.t, err, bloom.ErrPending)
		}
		eventually(f.t, "nothing is pending", func() bool { return filter.Stats().PendingAdds == 0 })
	}
}

func TestLostAddsAreHandedBackBeforeANewcomerAnswers(t *testing.T) {
	f, scene := inScene(t, redistest.CutOffReplica)
	witness, lost := f.built(), numbered("lost", 300)
	scene.Mark(t)
	f.delivered(witness, lost...)
	scene.Strike(t)

	newcomer := f.on(scene.Client(t))
	f.delivered(newcomer, numbered("later", 10)...)
	assert.Empty(t, denied(f.ready(newcomer), lost))
	f.knows(witness, append(lost, "old", "later9")...)
	assert.EqualValues(t, 1, witness.Stats().LostWrites)
}

func TestAFailoverThatLosesNothingKeepsTheFilter(t *testing.T) {
	f, scene := inScene(t, redistest.CleanFailover)
	a := f.built()
	f.delivered(a, "new")
	scene.Strike(t)
	f.knows(f.on(scene.Client(t)), "old", "new")
	f.knows(a, "old", "new")
	assert.Zero(t, a.Stats().LostWrites)
}

func TestALossThatCannotBeHandedBackMeansMaybeUntilARebuild(t *testing.T) {
	for name, c := range map[string]struct {
		fault redistest.Fault
		lose  func(*fleet, *bloom.Filter)
	}{
		"a rebuild": {redistest.CutOffReplica, func(f *fleet, a *bloom.Filter) {
			eventually(f.t, "it is rebuilt", func() bool { return a.Rebuild(f.t.Context(), keys("lost")) == nil })
		}},
		"a writer that has gone": {redistest.OldSnapshot, func(f *fleet, a *bloom.Filter) {
			f.delivered(a, "lost")
			require.NoError(f.t, a.Close())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f, scene := inScene(t, c.fault)
			a := f.built()
			scene.Mark(t)
			c.lose(f, a)
			scene.Strike(t)

			newcomer := f.on(scene.Client(t))
			eventually(t, "the filter is given up", func() bool {
				require.False(t, denies(newcomer, "lost"))
				return f.log.count("cannot be handed back") > 0
			})
			kept := start(func() error { return newcomer.KeepRebuilt(t.Context(), time.Hour, keys("lost")) })
			assert.False(t, denies(f.ready(newcomer), "lost"))
			require.NoError(t, newcomer.Close())
			assert.ErrorIs(t, <-kept, bloom.ErrClosed)
		})
	}
}

func TestATailThatIsTooShortGivesTheFilterUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t, redistest.Single))
	witness, other := f.built(), f.ready(f.instance())
	require.NoError(t, witness.MendWithShortTail(t.Context(), "last"))
	require.Empty(t, f.chunks())
	eventually(t, "all say maybe", func() bool { return !denies(witness, "forgotten") && !denies(other, "forgotten") })
}

func TestTheReleaseSharesAFilter(t *testing.T) {
	t.Parallel()
	f, program := newFleet(t, redistest.Start(t, redistest.Single)), released.Build(t, "testdata/released")
	old := func(args ...string) string {
		output, err := exec.Command(program, append([]string{f.srv.URL(), f.cfg.Name}, args...)...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return strings.TrimSpace(string(output))
	}
	old("rebuild", "row")
	a := f.instance()
	f.knows(a, "row")
	old("add", "theirs")
	f.knows(a, "row", "theirs")
	require.NoError(t, a.Add(t.Context(), "ours"))
	assert.Equal(t, "true", old("ask", "ours"))
	assert.Equal(t, "false", old("ask", "unknown"))
}
