package cart_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
)

func TestAReleasedInstanceSharesTheCarts(t *testing.T) {
	t.Parallel()
	program, srv := released.Build(t, "testdata/released"), redistest.Start(t, redistest.Single)
	const name = "shop"
	old := func(input string) []string {
		run := exec.CommandContext(t.Context(), program, srv.URL(), name)
		run.Stdin = strings.NewReader(input)
		output, err := run.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return strings.Fields(string(output))
	}
	assert.Equal(t, []string{"1", "1", "1", "1"}, old("ada bun\nidle bun\nguest pie\ngone bun\n"))

	s := open(t, srv, cart.Config{Name: name})
	s.update("ada", cart.Add("bun", 1))
	s.merge("guest", "ada", cart.MergeAdd)
	require.NoError(t, s.Delete(t.Context(), "gone"))
	eventually(t, func() bool { return s.ttl("idle") < 0 })
	s.expiresIn("idle", 7*day)

	assert.Equal(t, []string{"4", "1", "0", "0", "1"}, old("ada bun\nidle -\nguest -\ngone -\ngone pie\n"))
	s.holds("ada", "bun=3 pie=1")
	s.expiresIn("ada", 7*day)
	s.holds("gone", "pie=1")
}
