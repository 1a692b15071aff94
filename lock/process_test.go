package lock_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

// With these in its environment, the test binary is a child.
const (
	childRedis = "LOCK_TEST_CHILD_REDIS"
	childName  = "LOCK_TEST_CHILD_NAME"
)

// runChild acquires key, prints its token, and stays until its parent has gone.
func runChild(url, name string) {
	client, err := rueidis.NewClient(rueidis.MustParseURL(url))
	check(err)
	l, err := lock.New(client, lock.Config{Name: name, TTL: shortTTL})
	check(err)
	go func() {
		held, err := l.Acquire(context.Background(), key)
		check(err)
		fmt.Println(held.Token())
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (s *site) startChild() (output io.Reader, kill func()) {
	self, err := os.Executable()
	require.NoError(s.t, err)
	child := exec.Command(self)
	child.Env, child.Stderr = append(os.Environ(), childRedis+"="+s.srv.URL(), childName+"="+s.name), os.Stderr
	_, err = child.StdinPipe()
	require.NoError(s.t, err)
	output, err = child.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, child.Start())
	kill = func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	}
	s.t.Cleanup(kill)
	return output, kill
}

func TestTheQueueMovesOnPastAKilledHolderAndWaiter(t *testing.T) {
	t.Parallel()
	redistest.EachReal(t, func(t *testing.T, srv *redistest.Server) {
		s := newSite(t, srv, redistest.Name(t))
		l := s.locker()
		output, killHolder := s.startChild()
		var token int64
		_, err := fmt.Fscan(output, &token)
		require.NoError(t, err)
		waiter := begin(t.Context(), l)
		s.awaitQueue(1)
		killHolder()
		second := granted(t, waiter)
		assert.Greater(t, second.Token(), token)

		_, killWaiter := s.startChild()
		s.awaitQueue(1)
		waiter = begin(t.Context(), l)
		s.awaitQueue(2)
		killWaiter()
		require.NoError(t, second.Release(t.Context()))
		assert.Greater(t, granted(t, waiter).Token(), second.Token())
	})
}
