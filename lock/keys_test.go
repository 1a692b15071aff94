package lock_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

// Instances of two versions exclude each other only while these stay as they are.
func TestKeysKeepTheirSpellingAndOnlyTokensExpire(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		held := acquire(t, l)
		waiter := begin(t.Context(), l)
		s.awaitQueue(1)
		_, err := l.Acquire(t.Context(), "a b{c}:*\xff")
		require.NoError(t, err)

		prefix := "lock:" + s.name + ":"
		var names []string
		for _, name := range s.keys() {
			assert.Equal(t, strings.HasSuffix(name, ":token"), s.number("PTTL", name) > 0, name)
			names = append(names, strings.TrimPrefix(name, prefix))
		}
		assert.Equal(t, []string{
			"{a+b%7Bc%7D%3A%2A%FF}", "{a+b%7Bc%7D%3A%2A%FF}:token", "{job}", "{job}:places", "{job}:queue", "{job}:token",
		}, names)
		holder, err := s.do("GET", s.redisKey("")).ToString()
		require.NoError(t, err)
		assert.Regexp(t, `^\Q`+prefix+`\E\w+/\w+/x `+strconv.FormatInt(held.Token(), 10)+` \d+$`, holder)
		require.NoError(t, held.Release(t.Context()))
		granted(t, waiter)
	})
}

func TestTheMarkOfAnAbandonedAcquireExpires(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		client, _ := s.tapped(acquiring, func(int64, func()) error { return errFault })
		l := s.lockerOn(client, lock.Config{})
		assert.ErrorIs(t, receive(t, begin(t.Context(), l)).err, lock.ErrUnavailable)
		eventually(t, func() bool { return l.Remembered() == 0 })
		marks := s.srv.Keys(t, s.redisKey(":gave-up:"))
		require.Len(t, marks, 1)
		assert.Positive(t, s.number("PTTL", marks[0]))
	})
}

func TestOddKeysAreLocksOfTheirOwn(t *testing.T) {
	each(t, func(t *testing.T, s *site) {
		l := s.locker()
		odd := []string{"a", "a}:token", "a:token", "{a}", "}", "{}", "a b", "a+b", "a%20b", "*", "\x00\xff\n", strings.Repeat("{", 1024)}
		for _, name := range odd {
			_, err := l.TryAcquire(t.Context(), name)
			require.NoError(t, err, name)
		}
		for _, name := range odd {
			_, err := l.TryAcquire(t.Context(), name)
			assert.ErrorIs(t, err, lock.ErrHeld, name)
		}
		elsewhere := newSite(t, s.srv, s.name+"2").locker()
		assert.NoError(t, elsewhere.Do(t.Context(), "a", func(ctx context.Context) error { return ctx.Err() }))
	})
}
