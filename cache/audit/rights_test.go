package audit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/internal/redis/rights"
)

func TestNamesTheRightsThatAnOutboxOrAFollowerLacks(t *testing.T) {
	const digest = "0123456789abcdef"
	onBoth(t, func(s site) {
		doctor := s.as(readOnly...)
		lacking := func(extra ...string) (found []audit.Finding) {
			rules := append(strings.Fields(rights.Rules[rights.Shared]+" "+rights.Rules["cache"]), extra...)
			s.OnEach(s, append([]string{"ACL", "SETUSER", "relay", "reset", "on"}, rules...)...)
			for _, f := range doctor.audit(audit.Config{AppUser: "relay"}).Findings {
				if f.Kind == audit.MissingRights {
					found = append(found, f)
				}
			}
			return found
		}
		for _, c := range []struct{ key, least, narrowed string }{
			{"outbox:a:home", "~outbox:*", "~outbox:a:*"},
			{"follow:a:" + digest, "~follow:*", "~follow:a:*"},
			{"follow:a:" + digest + ":turn:" + digest, "~follow:*", "~follow:a:*"},
			{"binlog:" + digest, "~binlog:*", "~binlog:*"},
		} {
			s.do("SET", c.key, "v")
			assert.Empty(s, lacking(c.narrowed), c.key)
			for missing, found := range map[string][]audit.Finding{c.least: lacking(), "+set": lacking(c.least, "-set")} {
				require.NotEmpty(s, found, "%s without %s", c.key, missing)
				assert.True(s, strings.HasSuffix(found[0].Advice, "ACL SETUSER relay "+missing), found[0].Advice)
				assert.Equal(s, c.least == "~outbox:*", found[0].Serious, "a follower may have a user of its own")
			}
			s.do("DEL", c.key)
		}

		for _, foreign := range []string{"outbox:mail:7", "follow:ada:bob", "binlog:position"} {
			s.do("SET", foreign, "v")
		}
		assert.Empty(s, lacking())
	})
}
