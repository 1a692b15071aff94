package cache

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestFormatOfKeys(t *testing.T) {
	keys := newKeyspace("items")
	for spelled, want := range map[string]string{
		"42":           "cache:items:42",
		"":             "cache:items:",
		"{a}:100%":     "cache:items:%7Ba}:100%25",
		"%7B":          "cache:items:%257B",
		"*?[a] \n\xff": "cache:items:*?[a] \n\xff",
	} {
		assert.Equal(t, want, keys.id(spelled))
	}
	assert.Equal(t, "cache:items:*", patternFor(keys.prefix))
	assert.Equal(t, "cache:items:events", keys.channel())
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
		require.Regexp(t, `^v1 - 0 - value \d{13} 7 json/9ac270ad7742 -\n"rye"$`, value)
		assert.Regexp(t, `^v1 - 0 - absent \d{13} 7 json/9ac270ad7742 -\n$`, formatStored(t, client, prefix+"missing"))
		assert.GreaterOrEqual(t, parseEntry(value).freshUntil, before)
		assert.LessOrEqual(t, parseEntry(value).freshUntil, after)

		leaves := func(id string, call pipeline.Call) string {
			if err := call.Wait(t.Context()).Error(); !rueidis.IsRedisNil(err) {
				require.NoError(t, err)
			}
			return formatStored(t, client, id)
		}
		id := prefix + "cold"
		assert.Equal(t, "v1 A 0 - lease\n", leaves(id, l.redis.readOrLease(id, "A")))
		assert.Equal(t, "v1 A 0 w lease\n", leaves(id, l.redis.acquire(id, "B", "", true)))
		assert.Equal(t, "v1 C 0 - lease\n", leaves(id, l.redis.seize(id, "C")))
		id = prefix + "acquired"
		assert.Equal(t, "v1 A 0 - lease\n", leaves(id, l.redis.acquire(id, "A", "", true)))

		// Go and Lua must cut the fingerprint of a long entry at the same byte.
		id = prefix + "long"
		content := "value 1700000000000 7 json -\n\"" + strings.Repeat("x", 100) + `"`
		require.NoError(t, client.Do(t.Context(), client.B().Set().Key(id).Value("v1 - 0 - "+content).Ex(time.Hour).Build()).Error())
		seen := parseEntry("v1 - 0 - " + content).fingerprint()
		assert.Regexp(t, `^v1 A \d{13} - `+content+"$", leaves(id, l.redis.acquire(id, "A", seen, true)))
		assert.Regexp(t, `^v1 A \d{13} w `+content+"$", leaves(id, l.redis.acquire(id, "B", seen, true)))
		assert.Equal(t, "v1 - 0 - "+content, leaves(id, l.redis.release(id, "A", seen)))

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
			assert.Equal(t, want, <-heard)
		}

		origin, id := l.redis.origin, prefix+"a %7Bb}"
		assert.Regexp(t, `^\w+$`, origin)
		expect("drop "+origin+" "+id, l.Invalidate(t.Context(), "a {b}"))
		expect("drop "+origin+" "+id, l.Write(t.Context(), "a {b}", func(context.Context) (string, error) { return "rye", nil }))
		expect("clear "+origin+" ", l.Clear(t.Context()))

		// A waited-for lease, which outlasts any delay of this test.
		client := srv.Client(t)
		lease := func() {
			require.NoError(t, client.Do(t.Context(), client.B().Set().Key(id).Value("v1 A 0 w lease\n").Ex(time.Hour).Build()).Error())
		}
		lease()
		expect("wake - "+id, l.redis.release(id, "A", "").Wait(t.Context()).Error())
		lease()
		absent := filling{kind: kindNotFound, compression: none, fresh: time.Minute, kept: time.Minute}
		expect("wake - "+id, l.redis.fill(id, "A", absent, false).Wait(t.Context()).Error())
	})
}

func TestParseEntry(t *testing.T) {
	assert.Equal(t, entry{
		token: "A", content: "value 1700 7 json -\na b\nc", kind: "value", freshUntil: 1700, encoding: "7 json -", body: "a b\nc",
	}, parseEntry("v1 A 1800 w value 1700 7 json -\na b\nc"))
	for _, miss := range []string{
		"", "v1", "v1 ", `{"id":1}`, "v1 A 0 - lease\n",
		"v2 - 0 - value 1700 0 json -\n1",
		"v1 - 0 - other 1700 0 json -\n1",
		"v1 - 0 - value 1700 0 json -",
		"v1 - 0 - value -1 0 json -\n1",
		"v1 - 0 - value 9223372036854775807 0 json -\n1",
	} {
		assert.Empty(t, parseEntry(miss).kind, miss)
	}
}

func TestUnknownMessageClears(t *testing.T) {
	for _, text := range []string{"", "drop", "drop A", "tag A cache:items:1", "DROP A cache:items:1"} {
		assert.Equal(t, message{verb: "clear"}, parseMessage(text), text)
	}
}

func FuzzParseEntry(f *testing.F) {
	for _, seed := range []string{
		"v1 - 0 - value 1700000000000 0 json -\n{}", "v1 A 17 w absent 1 7 - -\n", "v1 A 0 - lease\n", "v1   ", "\xff",
	} {
		f.Add(seed, uint32(1700))
	}
	f.Fuzz(func(t *testing.T, raw string, until uint32) {
		e := parseEntry(raw)
		require.True(t, strings.HasSuffix(raw, e.content))
		require.True(t, strings.HasPrefix(e.content, e.fingerprint()))
		if e.kind == "" {
			require.Equal(t, entry{token: e.token, content: e.content}, e)
		} else {
			require.Regexp(t, `^(value|absent) \d+[ \n]`, e.content)
			require.True(t, strings.HasSuffix(e.content, e.encoding+"\n"+e.body))
			require.True(t, e.freshUntil >= 0 && e.freshUntil < 1<<48)
		}

		// Any bytes, taken as a value, come back whole and leave the header alone.
		content := "value " + strconv.FormatUint(uint64(until), 10) + " 7 json -\n" + raw
		require.Equal(t, entry{
			token: "-", content: content, kind: "value", freshUntil: int64(until), encoding: "7 json -", body: raw,
		}, parseEntry("v1 - 0 - "+content))
	})
}

func FuzzParseMessage(f *testing.F) {
	for _, seed := range []string{"drop A cache:items:a b", "wake - cache:items:\n", "clear A ", "drop", "", "\xff  "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := parseMessage(text)
		require.Contains(t, []string{"drop", "wake", "clear"}, m.verb)
		if m != (message{verb: "clear"}) {
			require.Equal(t, text, m.String())
		}
		// Any bytes, taken as a key, come back whole.
		require.Equal(t, message{"drop", "A", text}, parseMessage("drop A "+text))
	})
}
