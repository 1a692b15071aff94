package redistest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
)

var globSyntax = regexp.MustCompile(`[\\*?\[\]]`)

// Client returns a new client, which is closed at the end of the test.
func (s *Server) Client(tb testing.TB) rueidis.Client {
	tb.Helper()
	return connect(tb, s.ClientOption())
}

// OnEach runs a command on each primary and returns the replies in the order of
// Addrs. An error fails the test; a nil reply does not. It works in a cleanup too.
func (s *Server) OnEach(tb testing.TB, args ...string) []rueidis.RedisMessage {
	tb.Helper()
	var replies []rueidis.RedisMessage
	for _, addr := range s.Addrs() {
		option := s.ClientOption()
		option.InitAddress = []string{addr}
		reply, err := command(option, args...)
		require.NoError(tb, err)
		replies = append(replies, reply)
	}
	return replies
}

// Keys returns the sorted keys of all primaries that start with prefix, which
// is plain text and not a pattern.
func (s *Server) Keys(tb testing.TB, prefix string) []string {
	tb.Helper()
	var all []string
	for _, reply := range s.OnEach(tb, "KEYS", globSyntax.ReplaceAllString(prefix, `\$0`)+"*") {
		keys, err := reply.AsStrSlice()
		require.NoError(tb, err)
		all = append(all, keys...)
	}
	slices.Sort(all)
	return all
}

func connect(tb testing.TB, option rueidis.ClientOption) rueidis.Client {
	tb.Helper()
	client, err := rueidis.NewClient(option)
	require.NoError(tb, err)
	tb.Cleanup(client.Close)
	return client
}

// command runs one command on the one node that option names, over a connection
// that lasts no longer than the call.
func command(option rueidis.ClientOption, args ...string) (rueidis.RedisMessage, error) {
	option.ForceSingleClient = true
	option.DisableCache = true
	option.DisableRetry = true
	option.PipelineMultiplex = -1
	client, err := rueidis.NewClient(option)
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return rueidis.RedisMessage{}, fmt.Errorf("connect to %s: %w", option.InitAddress[0], err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	reply, err := client.Do(ctx, client.B().Arbitrary(args...).Build()).ToMessage()
	if err != nil && !rueidis.IsRedisNil(err) {
		return reply, fmt.Errorf("%s on %s: %w", args[0], option.InitAddress[0], err)
	}
	return reply, nil
}
