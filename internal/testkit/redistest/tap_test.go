package redistest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTapSeesCommandsAndPassesResultsOn(t *testing.T) {
	t.Parallel()
	var seen [][][]string
	client := Tap(Start(t, Mini).Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		send()
		seen = append(seen, cmds)
		return nil
	})

	require.NoError(t, set(t.Context(), client, "k", "v"))
	results := client.DoMulti(t.Context(), client.B().Incr().Key("n").Build(), client.B().Get().Key("k").Build())
	got, err := results[1].ToString()
	require.NoError(t, err)
	assert.Equal(t, "v", got)
	for _, primary := range client.Nodes() {
		require.NoError(t, set(t.Context(), primary, "k", "w"))
	}

	assert.Equal(t, [][][]string{{{"SET", "k", "v"}}, {{"INCR", "n"}, {"GET", "k"}}, {{"SET", "k", "w"}}}, seen)
}

func TestTapFailsCommands(t *testing.T) {
	t.Parallel()
	errFault := errors.New("fault")
	for name, tc := range map[string]struct {
		send          bool
		returns, want error
		keys          []string
	}{
		"never sent": {returns: errFault, want: errFault},
		"reply lost": {send: true, returns: errFault, want: errFault, keys: []string{"a", "b", "c"}},
		"forgotten":  {want: errNotSent},
	} {
		t.Run(name, func(t *testing.T) {
			srv := Start(t, Mini)
			client := Tap(srv.Client(t), func(_ context.Context, _ [][]string, send func()) error {
				if tc.send {
					send()
				}
				return tc.returns
			})
			require.ErrorIs(t, set(t.Context(), client, "a", "v"), tc.want)
			results := client.DoMulti(t.Context(), client.B().Incr().Key("b").Build(), client.B().Incr().Key("c").Build())
			require.Len(t, results, 2)
			for _, result := range results {
				require.ErrorIs(t, result.Error(), tc.want)
			}
			assert.Equal(t, tc.keys, srv.Keys(t, ""))
		})
	}
}
