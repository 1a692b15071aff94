package lock_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/internal/testkit/released"
)

// released returns an instance of the release that has yet to start.
func (s *site) released() (old *exec.Cmd, input io.Closer, output io.Reader) {
	old = exec.CommandContext(s.t.Context(), released.Build(s.t, "testdata/released"), s.srv.URL(), s.name)
	old.Stderr = os.Stderr
	input, err := old.StdinPipe()
	require.NoError(s.t, err)
	output, err = old.StdoutPipe()
	require.NoError(s.t, err)
	return old, input, output
}

func TestTheReleaseExcludesSharesAndWaitsForThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	old, input, output := s.released()
	l := s.locker()
	first, second := share(t, l.Readers()), share(t, l.Semaphore(2))
	require.NoError(t, old.Start())
	s.awaitQueue(1)
	require.NoError(t, first.Release(t.Context()))
	assert.Len(t, s.holders(), 1)
	require.NoError(t, second.Release(t.Context()))
	var token int64
	_, err := fmt.Fscan(output, &token)
	require.NoError(t, err)

	noRoom(t.Context(), t, l.Readers())
	waiters := []<-chan outcome{beginShare(t.Context(), l.Readers()), beginShare(t.Context(), l.Readers())}
	s.awaitQueue(2)
	require.NoError(t, input.Close()) // it hands the lock to one reader, as if that were a writer
	require.NoError(t, old.Wait())
	first, second = granted(t, waiters[0]), granted(t, waiters[1])
	assert.NoError(t, errors.Join(first.Release(t.Context()), second.Release(t.Context())))
	assert.Greater(t, acquire(t, l).Token(), token)
}

func TestTheReleaseTakesTurnsWithUs(t *testing.T) {
	t.Parallel()
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	old, input, output := s.released()
	l := s.locker()
	first := acquire(t, l)
	require.NoError(t, old.Start())
	s.awaitQueue(1)
	require.NoError(t, first.Release(t.Context()))
	var token int64
	_, err := fmt.Fscan(output, &token)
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
