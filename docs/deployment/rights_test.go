package deployment

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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
