package lock_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
)

func TestTheReleaseTakesTurnsWithUs(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	old := exec.CommandContext(t.Context(), released.Build(t, "testdata/released"), s.srv.URL(), s.name)
	old.Stderr = os.Stderr
	input, err := old.StdinPipe()
	require.NoError(t, err)
	output, err := old.StdoutPipe()
	require.NoError(t, err)

	l := s.locker()
	first := acquire(t, l)
	require.NoError(t, old.Start())
	s.awaitQueue(1)
	require.NoError(t, first.Release(t.Context()))
	var token int64
	_, err = fmt.Fscan(output, &token)
	require.NoError(t, err)
	assert.Greater(t, token, first.Token())
	assert.Positive(t, s.number("PTTL", s.redisKey("")), "it was handed on in the release's format")

	refused(t.Context(), t, l)
	waiter := begin(t.Context(), l)
	s.awaitQueue(1)
	require.NoError(t, input.Close())
	require.NoError(t, old.Wait())
	last := granted(t, waiter)
	assert.Greater(t, last.Token(), token)
	eventually(t, func() bool { return s.number("PTTL", s.redisKey("")) == -1 }) // by its first renewal
	assert.NoError(t, last.Release(t.Context()))
}
