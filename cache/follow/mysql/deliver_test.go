package mysql

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/follow/internal/followtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func (s *servers) testDelivery(t *testing.T) {
	t.Run("an old row cached after the first pass goes before the position is saved", func(t *testing.T) {
		b := s.bench(t).start()
		require.NoError(t, b.stop())
		b.read("1")
		b.exec("UPDATE items SET v = 'new' WHERE id = 1")
		before := b.saved()

		key := "cache:" + b.name + ".a:1"
		stale, err := b.client.Do(t.Context(), b.client.B().Get().Key(key).Build()).ToString()
		require.NoError(t, err)
		var passes, staleAtSave atomic.Int32
		b.launch(redistest.Tap(b.client, func(ctx context.Context, cmds [][]string, send func()) error {
			if followtest.Mentions(cmds, b.bookmark().Key) && cmds[0][0] == "SET" && passes.Load() > 0 {
				if n, _ := b.client.Do(ctx, b.client.B().Exists().Key(key).Build()).AsInt64(); n > 0 && !followtest.Mentions(cmds, rueidis.JSON(before)) {
					staleAtSave.Add(1)
				}
			}
			send()
			if followtest.Mentions(cmds, key) && passes.Add(1) == 1 { // as a load that did not see the commit yet
				return b.client.Do(ctx, b.client.B().Set().Key(key).Value(stale).Build()).Error()
			}
			return nil
		}), b.options())
		b.settle()
		assert.Equal(t, []string{"new"}, b.read("1"))
		assert.Zero(t, staleAtSave.Load())
	})

	t.Run("the delay holds back the position and not the stream", func(t *testing.T) {
		b := s.bench(t).start()
		require.NoError(t, b.stop())
		before := b.saved()
		b.launch(b.client, b.options("-again", "10m"))
		for _, id := range []string{"1", "2", "3"} {
			b.read(id)
			b.exec("UPDATE items SET v = 'new' WHERE id = " + id)
			b.await(id+" is gone", func() bool { return len(b.cached()) == 0 })
		}
		time.Sleep(200 * time.Millisecond) // in which a wrong save would come
		assert.Equal(t, before, b.saved())
	})

	t.Run("nothing is saved that Redis refused", func(t *testing.T) {
		for name, key := range map[string]func(*bench) string{
			"cache":  func(b *bench) string { return "cache:" + b.name + ".b:7" },
			"filter": func(b *bench) string { return "bloom:{" + b.name + "}:settings" },
		} {
			b := s.bench(t).start()
			require.NoError(t, b.stop())
			b.read("7")
			var refusing atomic.Bool
			refusing.Store(true)
			b.launch(redistest.Tap(b.client, func(_ context.Context, cmds [][]string, send func()) error {
				if refusing.Load() && followtest.Mentions(cmds, key(b)) {
					return errors.New("refused")
				}
				send()
				return nil
			}), b.options())
			before := b.mark()
			b.exec("INSERT INTO items VALUES (7, 'new')")
			b.awaitLog("interrupted")
			assert.LessOrEqual(t, b.saved().Offset, before.Offset, name)

			refusing.Store(false)
			b.settle()
			assert.Equal(t, []string{"new"}, b.read("7"), name)
			b.awaitInFilter("7")
		}
	})

	t.Run("a position that cannot be saved stops nothing", func(t *testing.T) {
		b := s.bench(t)
		key := b.bookmark().Key
		b.launch(redistest.Tap(b.client, func(_ context.Context, cmds [][]string, send func()) error {
			if cmds[0][0] == "SET" && followtest.Mentions(cmds, key) {
				return errors.New("OOM")
			}
			send()
			return nil
		}), b.options())
		b.awaitLog("cannot save the position")
		b.read("1", "2")
		b.exec("DELETE FROM items WHERE id = 1")
		b.await("1 is gone", func() bool { return len(b.cached()) < 2 })
		assert.Equal(t, []string{"2"}, b.cached())
	})

	t.Run("a rebuild that fails is retried without clearing again", func(t *testing.T) {
		b := s.bench(t)
		settings := "bloom:{" + b.name + "}:settings"
		s.redis.OnEach(t, "HSET", settings, "header", "v99")
		b.launch(b.client, b.options())
		b.awaitLog("unknown format")
		b.awaitLog("cannot give up a filter")
		b.read("1")
		assert.Zero(t, b.saved())
		s.redis.OnEach(t, "DEL", settings)
		b.settle()
		b.awaitInFilter("1")
		assert.Equal(t, []string{"1"}, b.cached())
	})

	t.Run("a locked table is waited for without clearing again", func(t *testing.T) {
		b := s.bench(t).start()
		session, err := b.db.Conn(t.Context())
		require.NoError(t, err)
		defer session.Close()
		for _, statement := range []string{"USE " + b.name, "LOCK TABLES items WRITE", "TRUNCATE items"} {
			_, err := session.ExecContext(t.Context(), statement)
			require.NoError(t, err)
		}
		b.awaitLog("cannot check")
		_, err = session.ExecContext(t.Context(), "UNLOCK TABLES")
		require.NoError(t, err)
		b.awaitLog("TRUNCATE named it")
		assert.NotContains(t, b.log.String(), "interrupted")
	})

	t.Run("Redis is down", func(t *testing.T) {
		b := s.bench(t)
		client, link := s.redis.Link(t)
		b.launch(client, b.options())
		b.settle()
		b.read("1", "2")
		link.Cut()
		b.exec("UPDATE items SET v = 'new' WHERE id = 1", "INSERT INTO items VALUES (7, 'new')")
		b.awaitLog("interrupted")
		link.Restore()
		b.settle()
		assert.Equal(t, []string{"2"}, b.cached())
		b.awaitInFilter("7")
	})
}
