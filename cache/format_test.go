package cache

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// Instances of different releases share one Redis, so the texts in this file must not change.

func formatLoader(t *testing.T, srv *redistest.Server, name string) *Loader[string, string] {
	l, err := New(srv.Client(t), Config[string, string]{
		Name: name, Schema: 7, Jitter: -1, RedisTimeout: time.Minute,
		Load: func(_ context.Context, key string) (string, error) {
			if key == "missing" {
				return "", ErrNotFound
			}
			return "rye", nil
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

func formatStored(t *testing.T, client rueidis.Client, id string) string {
	raw, err := client.Do(t.Context(), client.B().Get().Key(id).Build()).ToString()
	require.NoError(t, err, id)
	return raw
}

func TestFormatOfEntries(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		name, client := redistest.Name(t), srv.Client(t)
		l, prefix := formatLoader(t, srv, name), "cache:"+name+":"

		before := time.Now().Add(30 * time.Minute).UnixMilli()
		_, err := l.GetMany(t.Context(), []string{"loaf", "missing"})
		require.NoError(t, err)
		after := time.Now().Add(30 * time.Minute).UnixMilli()
		value := formatStored(t, client, prefix+"loaf")
		require.Regexp(t, `^v1 - 0 - value \d{13} @\w+\.\w+,\w+ 7 json/9ac270ad7742 -\n"rye"$`, value)
		assert.Regexp(t, `^v1 - 0 - absent \d{13} @\w+\.\w+,\w+ 7 json/9ac270ad7742 -\n$`, formatStored(t, client, prefix+"missing"))
		assert.GreaterOrEqual(t, entry.Parse(value).FreshUntil, before)
		assert.LessOrEqual(t, entry.Parse(value).FreshUntil, after)

		leaves := func(id string, call pipeline.Call) string {
			if err := call.Wait(t.Context()).Error(); !rueidis.IsRedisNil(err) {
				require.NoError(t, err)
			}
			return formatStored(t, client, id)
		}
		id := prefix + "cold"
		assert.Equal(t, "v1 A 0 - lease\n", leaves(id, l.instance.redis.ReadOrLease(id, "A")))
		assert.Equal(t, "v1 A 0 w lease\n", leaves(id, l.instance.redis.Acquire(id, "B", "", "", true)))
		assert.Equal(t, "v1 C 0 - lease\n", leaves(id, l.instance.redis.Seize(id, "C")))
		id = prefix + "acquired"
		assert.Equal(t, "v1 A 0 - lease\n", leaves(id, l.instance.redis.Acquire(id, "A", "", "", true)))

		// Go and Lua must cut the fingerprint of a long entry at the same byte.
		id = prefix + "long"
		content := "value 1700000000000 7 json -\n\"" + strings.Repeat("x", 100) + `"`
		require.NoError(t, client.Do(t.Context(), client.B().Set().Key(id).Value("v1 - 0 - "+content).Ex(time.Hour).Build()).Error())
		seen := entry.Parse("v1 - 0 - " + content).Fingerprint()
		assert.Regexp(t, `^v1 A \d{13} - `+content+"$", leaves(id, l.instance.redis.Acquire(id, "A", seen, "", true)))
		assert.Regexp(t, `^v1 A \d{13} w `+content+"$", leaves(id, l.instance.redis.Acquire(id, "B", seen, "", true)))
		assert.Equal(t, "v1 - 0 - "+content, leaves(id, l.instance.redis.Release(id, "A", seen)))

		id = prefix + "by hand"
		require.NoError(t, client.Do(t.Context(), client.B().Set().Key(id).Value("v1 - 0 - value 9999999999999 7 json/9ac270ad7742 -\n\"spelt\"").Build()).Error())
		got, err := l.Get(t.Context(), "by hand")
		require.NoError(t, err)
		assert.Equal(t, "spelt", got)
	})
}

func TestFormatOfMessages(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		name := redistest.Name(t)
		l, prefix := formatLoader(t, srv, name), "cache:"+name+":"

		heard, subscribed, ended := make(chan string, 16), make(chan struct{}, 16), make(chan struct{})
		conn, _ := srv.Client(t).Dedicate()
		go func() {
			defer close(ended)
			defer conn.Close()
			ctx := rueidis.WithOnSubscriptionHook(t.Context(), func(rueidis.PubSubSubscription) { subscribed <- struct{}{} })
			_ = conn.Receive(ctx, conn.B().Subscribe().Channel(prefix+"events").Build(), func(m rueidis.PubSubMessage) { heard <- m.Message })
		}()
		t.Cleanup(func() { <-ended })
		require.Eventually(t, func() bool { return len(subscribed) > 0 }, time.Minute, time.Millisecond)
		expect := func(want string, err error) {
			t.Helper()
			require.NoError(t, err)
			require.Eventually(t, func() bool { return len(heard) > 0 }, time.Minute, time.Millisecond)
			assert.Regexp(t, "^"+want+"$", <-heard)
		}

		origin, id := l.instance.redis.Origin(), prefix+"a %7Bb}"
		assert.Regexp(t, `^\w+$`, origin)
		origin += `\.\w*`
		expect("drop "+origin+" "+id, l.Invalidate(t.Context(), "a {b}"))
		expect("drop "+origin+" "+id, l.Write(t.Context(), "a {b}", func(context.Context) (string, error) { return "rye", nil }))
		expect("clear "+origin+" ", l.Clear(t.Context()))
		expect("clear "+origin+" ", nil) // after the scan, since this listener could be of the first release

		// A waited-for lease, which outlasts any delay of this test.
		client := srv.Client(t)
		lease := func() {
			require.NoError(t, client.Do(t.Context(), client.B().Set().Key(id).Value("v1 A 0 w lease\n").Ex(time.Hour).Build()).Error())
		}
		lease()
		expect("wake - "+id, l.instance.redis.Release(id, "A", "").Wait(t.Context()).Error())
		lease()
		absent := entry.Fill{Kind: entry.KindNotFound, Compression: entry.None, Fresh: time.Minute, Kept: time.Minute}
		expect("wake - "+id, l.instance.redis.Fill(id, "A", absent, false).Wait(t.Context()).Error())
	})
}
