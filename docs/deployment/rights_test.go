package deployment

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/rights"
)

func TestTheDoctorChecksTheManualsACL(t *testing.T) {
	t.Parallel()
	manual := map[string]string{}
	for row := range table(t, "The least ACL") {
		manual[row] = strings.Join(rulesOf(t, row), " ")
	}
	delete(manual, "Redis 7.2 and later, Valkey") // the client works without it
	assert.Equal(t, manual, rights.Rules)
}

func TestTheManualsACLCoversTheOutboxAndTheFollowers(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	for part, rules := range rights.Invalidators {
		words := strings.Fields(rules)
		assert.Contains(t, string(page), "`"+words[0]+"`", part)
		assert.Subset(t, rulesOf(t, "cache"), words[1:], part)
	}
}
