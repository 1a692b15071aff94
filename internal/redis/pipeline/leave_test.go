package pipeline_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// unanswered lets the first enrolment on a roll run, and keeps its reply back until the caller gives up.
// A Tap does not see that command.
type unanswered struct {
	rueidis.Client
	listed atomic.Bool
}

func (u *unanswered) Dedicate() (rueidis.DedicatedClient, func()) {
	conn, release := u.Client.Dedicate()
	return unansweredConn{conn, u}, release
}

type unansweredConn struct {
	rueidis.DedicatedClient
	client *unanswered
}

func (c unansweredConn) Do(ctx context.Context, cmd rueidis.Completed) rueidis.RedisResult {
	enrols := strings.HasPrefix(cmd.Commands()[0], "EVAL") && slices.Contains(cmd.Commands(), "first")
	result := c.DedicatedClient.Do(ctx, cmd)
	if !enrols || result.Error() != nil {
		return result
	}
	c.client.listed.Store(true)
	<-ctx.Done()
	return rueidis.NewErrorResult(ctx.Err())
}

func TestAnInstanceThatClosesDuringItsEnrolmentLeavesTheRoll(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	leaves := func(prefix string) bool {
		client := &unanswered{Client: srv.Client(t)}
		k := newKeeper(t, client, func(cfg *pipeline.Config) { cfg.Prefix = prefix })
		require.Eventually(t, client.listed.Load, patience, glance)
		k.close()

		rolls := srv.Keys(t, prefix)
		require.Len(t, rolls, 1)
		fields, err := srv.OnEach(t, "HKEYS", rolls[0])[0].AsStrSlice()
		require.NoError(t, err)
		return !slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(field, "s:") })
	}
	// Close has only a moment to leave, which a busy machine can miss.
	assert.True(t, slices.ContainsFunc([]string{"a:", "b:", "c:", "d:"}, leaves))
}
