package bloom_test

import (
	"context"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/bloom"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestPendingAddOwnsItsKeys(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		client, broken := f.failing(isChannel)
		b, a := f.built(), f.on(client)
		broken.Store(true)
		buffer := []byte("cake")
		added := []string{unsafe.String(&buffer[0], len(buffer))}
		require.ErrorIs(t, a.Add(t.Context(), added...), bloom.ErrPending)
		copy(buffer, "milk")
		clear(added)
		broken.Store(false)
		f.knows(b, "cake")
	})
}

func TestRefusalsNameTheirCauseAndAreLoggedOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t, redistest.Single))
	a := f.built()
	f.srv.OnEach(t, "ACL", "SETUSER", "default", "-hmget") // heartbeats go on
	const cause = "(?i)can't run this command|no permissions"
	assert.Regexp(t, cause, a.Rebuild(t.Context(), keys()))
	assert.Regexp(t, cause, a.Add(t.Context(), "new"))
	eventually(t, "it is logged", func() bool { return f.log.count("cannot be read") > 0 })
	assert.Never(t, func() bool { return f.log.count("cannot be read") > 1 }, 700*time.Millisecond, 10*time.Millisecond)
	f.srv.OnEach(t, "ACL", "SETUSER", "default", "+hmget")
	f.knows(a, "new")
}

func TestDamagedChunkIsLogged(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		require.NoError(t, f.built().Close())
		f.do("SET", f.chunks()[0], "12345678")
		f.instance()
		eventually(t, "it is logged", func() bool { return f.log.count("wrong size") == 1 })
	})
}

func TestFailingScheduledRebuildsAreLoggedOnce(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a := f.instance()
		kept := start(func() error {
			return a.KeepRebuilt(t.Context(), time.Millisecond, func(yield func(string, error) bool) { yield("", errBroken) })
		})
		eventually(t, "three have failed", func() bool { return a.Stats().RebuildErrors >= 3 })
		require.NoError(t, a.Close())
		assert.Equal(t, bloom.ErrClosed, <-kept)
		assert.Equal(t, 1, f.log.count("a scheduled rebuild failed"))
	})
}

func TestAddThatFailsDuringCloseIsErrClosed(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		f.built()
		sent := newGate(t)
		a := f.ready(f.on(redistest.Tap(f.client, func(_ context.Context, cmds [][]string, send func()) error {
			if mentions(cmds, isChannel) && !sent.passed.Load() {
				sent.hold()
				return errBroken
			}
			send()
			return nil
		})))
		added := start(func() error { return a.Add(t.Context(), "new") })
		<-sent.reached
		closed := start(a.Close)
		eventually(t, "Close has begun", func() bool { return !a.Ready() })
		sent.open()
		err := <-added
		assert.ErrorIs(t, err, bloom.ErrClosed)
		assert.ErrorIs(t, err, bloom.ErrPending)
		assert.NoError(t, <-closed)
	})
}
