package redistest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFailoverKeepsOnlyWhatWasReplicated(t *testing.T) {
	t.Parallel()
	EachOwn(t, func(t *testing.T, srv *Server) {
		if srv.Kind() == Mini {
			assert.Panics(t, func() { srv.AddReplicas(t) })
			return
		}
		srv.AddReplicas(t)
		option := srv.ClientOption()
		option.InitAddress, option.ForceSingleClient = srv.Addrs()[:1], true
		client := connect(t, option)
		write := func(key, waitMillis string) int64 {
			results := client.DoMulti(t.Context(), client.B().Set().Key(key).Value("v").Build(),
				client.B().Arbitrary("WAIT").Args("1", waitMillis).Build())
			reached, err := results[1].AsInt64()
			require.NoError(t, err)
			return reached
		}
		assert.EqualValues(t, 1, write("early{b}", "30000"))
		srv.PauseReplicas(t, 0)
		assert.Zero(t, write("late{b}", "50"))
		srv.ResumeReplicas(t, 0)
		srv.PauseReplicas(t, 0)
		assert.Zero(t, write("lost{b}", "50"))

		srv.Failover(t, 0)
		assert.Equal(t, []string{"early{b}", "late{b}"}, srv.Keys(t, ""))
		for _, addr := range srv.Addrs() { // each knows the way to the new primary
			option.InitAddress, option.ForceSingleClient = []string{addr}, false
			require.NoError(t, set(t.Context(), connect(t, option), "new{b}", "v"))
		}

		srv.AddReplicas(t, 0)
		srv.Failover(t, 0)
		assert.Equal(t, []string{"early{b}", "late{b}", "new{b}"}, srv.Keys(t, ""))
	})
}
