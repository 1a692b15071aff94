package redistest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// rerun runs one test in a new process, since the environment is read once.
func rerun(t *testing.T, test string, env ...string) (string, error) {
	self, err := os.Executable()
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), self, "-test.run=^"+test+"$")
	child.Env = append(os.Environ(), env...)
	output, err := child.CombinedOutput()
	return string(output), err
}

func TestSecureServersNeedThePasswordAndTLS(t *testing.T) {
	t.Parallel()
	needBinary(t, Single)
	if os.Getenv("SHOPCACHE_TEST_SECURE") != "1" {
		output, err := rerun(t, t.Name(), "SHOPCACHE_TEST_SECURE=1")
		require.NoError(t, err, output)
		return
	}
	srv := Start(t, Single)
	srv.AddReplicas(t)
	client, _ := srv.Link(t)
	require.NoError(t, set(t.Context(), client, "k", "v"))

	option := srv.ClientOption()
	option.Password = ""
	_, err := command(option, "PING")
	assert.ErrorContains(t, err, "NOAUTH")
	option = srv.ClientOption()
	option.TLSConfig = nil
	_, err = command(option, "PING")
	assert.Error(t, err)
}

func TestAChosenBinaryIsNeverLeftOut(t *testing.T) {
	t.Parallel()
	missing := filepath.Join(t.TempDir(), "valkey-server")
	output, err := rerun(t, "TestArgumentsReachTheServer", "SHOPCACHE_TEST_SERVER="+missing, "CI=")
	require.Error(t, err)
	assert.Contains(t, output, missing)
}
