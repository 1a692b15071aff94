package lock_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

// journal keeps the warnings and errors of a log.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, string(line))
	return len(line), nil
}

func (j *journal) with(words string) (lines []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, line := range j.lines {
		if strings.Contains(line, words) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestRefusalsNameTheirCause(t *testing.T) {
	t.Parallel()
	var log journal
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	l := s.lockerOn(s.client, lock.Config{Logger: log.logger()})
	held := acquire(t, l)
	brief, err := s.lockerOn(s.client, lock.Config{TTL: shortTTL, Logger: log.logger().With("brief", true)}).Acquire(t.Context(), "brief")
	require.NoError(t, err)
	s.srv.OnEach(t, "ACL", "SETUSER", "default", "-evalsha")

	_, err = l.Acquire(t.Context(), "another")
	assert.ErrorContains(t, err, "NOPERM")
	assert.Equal(t, 1, l.Remembered(), "a refused request took nothing, so there is nothing to release")

	assert.ErrorContains(t, held.Release(t.Context()), "NOPERM")
	receive(t, brief.Context().Done())
	eventually(t, func() bool { return len(log.with("a lock was lost")) > 0 })
	assert.Contains(t, log.with("a lock was lost")[0], "NOPERM")

	s.srv.OnEach(t, "ACL", "SETUSER", "default", "+evalsha")
	eventually(t, func() bool { return !s.taken() })
	warnings := log.with(`until their TTL" lock=jobs`)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "NOPERM")
}

func TestEndedContextIsNoOutage(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		ctx, cancel := context.WithCancel(t.Context())
		client, _ := s.tapped(acquiring, func(int64, func()) error {
			cancel()
			return errFault
		})
		assert.Equal(t, context.Canceled, receive(t, begin(ctx, s.lockerOn(client, lock.Config{}))).err)
	})
}

func TestCloseDuringTheLastAttemptIsErrClosed(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		var (
			l      *lock.Locker
			other  *lock.Lock
			closed = make(chan error, 1)
		)
		client, _ := s.tapped(acquiring, func(call int64, send func()) error {
			switch call {
			case 1:
				send()
				return nil
			case 4:
				go func() { closed <- l.Close() }()
				<-other.Context().Done()
			}
			return errFault
		})
		l = s.lockerOn(client, lock.Config{})
		other, err := l.Acquire(t.Context(), "other")
		require.NoError(t, err)
		assert.Equal(t, lock.ErrClosed, receive(t, begin(t.Context(), l)).err)
		assert.NoError(t, receive(t, closed))
	})
}

func TestHealthyLockersOnTwoDatabasesKeepApartAndLogNothing(t *testing.T) {
	t.Parallel()
	var log journal
	s := newSite(t, redistest.Start(t, redistest.Single), "jobs")
	option := s.srv.ClientOption()
	option.SelectDB = 1
	elsewhere, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(elsewhere.Close)
	// A first start would take the other database's subscriber for a sign of a wipe.
	require.NoError(t, s.lockerOn(elsewhere, lock.Config{}).Close())
	cfg := lock.Config{Logger: log.logger()}
	here, there := s.lockerOn(s.client, cfg), s.lockerOn(elsewhere, cfg)

	held := acquire(t, here)
	waiter := begin(t.Context(), here)
	s.awaitQueue(1)
	inParallel(50, func(int) { assert.NoError(t, there.Do(t.Context(), key, context.Cause)) })
	assert.Empty(t, waiter)
	require.NoError(t, held.Release(t.Context()))
	granted(t, waiter)

	require.NoError(t, here.Close())
	require.NoError(t, there.Close())
	assert.Empty(t, log.with(""))
}
