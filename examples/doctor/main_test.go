package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"html"
	"strings"
	"sync"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache/audit"
	"github.com/shopcache/shopcache/examples/dbtest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	defer dbtest.Stop()
	m.Run()
}

type outcome struct {
	status         int
	stdout, stderr string
}

func doctor(ctx context.Context, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	status := run(ctx, args, &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func set(t *testing.T, srv *redistest.Server, key string, size int) {
	client := srv.Client(t)
	require.NoError(t, client.Do(t.Context(), client.B().Set().Key(key).Value(strings.Repeat("x", size)).Build()).Error())
}

func TestFindPreviewAndRepair(t *testing.T) {
	for _, kind := range []redistest.Kind{redistest.Single, redistest.Cluster} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			// On a busy machine any command can be slow, and the report would name its key.
			srv := redistest.Start(t, kind, "--slowlog-log-slower-than", "-1")
			with := func(args ...string) outcome { return doctor(t.Context(), append(args, "-redis", srv.Addrs()[0])...) }
			set(t, srv, "cache:page:forever", 10)
			warned := with()
			assert.Equal(t, exitOK, warned.status)
			assert.Contains(t, warned.stdout, "WARNING no-ttl\n  cache:page:forever")
			assert.Equal(t, 1, strings.Count(warned.stdout, "No replica is connected"), "said once for all primaries")
			assert.Contains(t, warned.stderr, "Scanning about 1 key")

			set(t, srv, "cache:page:home", 2<<20)
			found := with("-quiet", "-plan", "1,000")
			assert.Equal(t, exitSerious, found.status)
			assert.Contains(t, found.stdout, "SERIOUS big-key\n  cache:page:home")
			assert.Contains(t, found.stdout, "1,000 cache entries of ")
			assert.Empty(t, found.stderr)
			assert.Equal(t, exitOK, with("-max-size", "3 MiB").status)

			previewed := with("-set-ttl", "-drop-oversized", "-preview")
			assert.Equal(t, exitSerious, previewed.status)
			assert.Contains(t, previewed.stdout, "drop-oversized would remove 1 key")
			assert.Len(t, srv.Keys(t, ""), 2)

			repaired := with("-set-ttl", "-drop-oversized")
			assert.Equal(t, exitOK, repaired.status)
			assert.Contains(t, repaired.stdout, "set-ttl gave a TTL to 1 key")
			assert.Contains(t, repaired.stdout, "REPAIRED big-key")
			assert.NotContains(t, with().stdout, "cache:page:forever", "a healthy key is not listed")

			srv.OnEach(t, "CONFIG", "SET", "maxmemory", "1")
			assert.Contains(t, with("-shed").stdout, "shed removed 1 key")
			assert.Empty(t, srv.Keys(t, ""))
		})
	}
}

func TestThroughSentinel(t *testing.T) {
	deployment := redistest.StartReplicated(t, redistest.Single)
	primary, sentinel := deployment.Nodes[0], deployment.Sentinels[0].Addr()
	_, err := primary.Do("SET", "cache:page:forever", "x")
	require.NoError(t, err)

	// A sample that opens between two reads sees none, so they follow without a pause.
	reading, stop := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for reading.Err() == nil {
			_, err := primary.Do("EXISTS", "viral")
			assert.NoError(t, err)
		}
	})
	out := doctor(t.Context(), "-redis", sentinel+"?master_set="+redistest.SentinelGroup, "-sample", "1s", "-set-ttl")
	stop()
	reader.Wait()
	assert.Equal(t, exitOK, out.status, out.stderr)
	assert.Contains(t, out.stdout, "set-ttl gave a TTL to 1 key")
	assert.Regexp(t, `Hottest keys\n.* viral\n`, out.stdout)
	assert.NotContains(t, out.stdout, "No replica is connected")

	out = doctor(t.Context(), "-redis", sentinel)
	assert.Equal(t, exitUsage, out.status)
	assert.Contains(t, out.stderr, "add ?master_set=NAME")
}

func TestKeyNamesStayTextInEveryFormat(t *testing.T) {
	srv := redistest.Start(t, redistest.Single)
	names := map[string]string{
		"cache:<script>alert(1)</script>": "cache:<script>alert(1)</script>",
		"<img src=x>:{{.}}":               `"<img src=x>:{{.}}"`,
		"cache:\x1b[2J\t\r\n\xff\u202e":   `"cache:\x1b[2J\x09\x0d\x0a\xff\xe2\x80\xae"`,
	}
	for name := range names {
		set(t, srv, name, 20_000)
		srv.OnEach(t, "ZADD", "hotkey:{h}:v1:ranking", "5", name)
	}
	reports := map[string]string{}
	for format := range formats {
		out := doctor(t.Context(), "-redis", srv.URL(), "-format", format, "-set-ttl", "-preview", "-plan", "10")
		require.Equal(t, exitOK, out.status, out.stderr)
		assert.True(t, utf8.ValidString(out.stdout), format)
		assert.False(t, strings.ContainsFunc(out.stdout, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }), format)
		reports[format] = out.stdout
	}

	var decoded audit.Report
	require.NoError(t, json.Unmarshal([]byte(reports["json"]), &decoded))
	var subjects []string
	for _, f := range decoded.Findings {
		subjects = append(subjects, f.Subject)
	}
	for _, shown := range names {
		assert.Contains(t, subjects, shown)
		assert.Contains(t, reports["text"], shown)
		assert.Contains(t, reports["html"], html.EscapeString(shown))
	}
	for _, markup := range []string{"<script", "<img", "<link", "url(", "http:", "https:", "ZgotmplZ"} {
		assert.NotContains(t, reports["html"], markup)
	}
}

func TestChartsAreToScale(t *testing.T) {
	var page strings.Builder
	require.NoError(t, writeHTML(&page, view{Report: audit.Report{
		Nodes:    []audit.Node{{Addr: "a:1", UsedMemory: 30, MaxMemory: 100}},
		Prefixes: []audit.Prefix{{Name: "a:", Bytes: 800}, {Name: "b:", Bytes: 100}},
		Expiries: []audit.Expiry{{WithinSeconds: 60, Keys: 50}, {Keys: 20}},
	}}))
	for _, length := range []string{"width: 30.0%", "width: 12.5%", "* 40.0)"} {
		assert.Contains(t, page.String(), length)
	}
}

func TestTextNamesBothEndsOfASpan(t *testing.T) {
	var text strings.Builder
	require.NoError(t, writeText(&text, view{Report: audit.Report{
		Expiries: []audit.Expiry{{WithinSeconds: 60, Keys: 5}, {WithinSeconds: 300}, {WithinSeconds: 3600, Keys: 2}, {Keys: 1}},
	}}))
	assert.Contains(t, text.String(), "Expiries\n  within 1 min  5 keys\n  5 min to 1 h  2 keys\n  after 1 h     1 key\n")
}

func TestRestrictedUsers(t *testing.T) {
	srv := redistest.Start(t, redistest.Single)
	set(t, srv, "big", 2<<20)
	srv.OnEach(t, "ACL", "SETUSER", "reader", "on", ">hunter2", "~*", "+@read") // not even CLUSTER
	srv.OnEach(t, "ACL", "SETUSER", "nobody", "on", ">hunter2")

	out := doctor(t.Context(), "-redis", "reader:hunter2@"+srv.Addrs()[0], "-sample", "10ms")
	assert.Equal(t, exitSerious, out.status)
	assert.Regexp(t, `(?s)Not checked.*slow commands: NOPERM.*sample of hot keys`, out.stdout)

	out = doctor(t.Context(), "-redis", "nobody:hunter2@"+srv.Addrs()[0], "-format", "json")
	assert.Equal(t, exitIncomplete, out.status)
	assert.Contains(t, out.stdout, `"incomplete": true`)

	out = doctor(t.Context(), "-redis", "redis://reader:hunter3@"+srv.Addrs()[0])
	assert.Equal(t, exitIncomplete, out.status)
	assert.Contains(t, out.stderr, "WRONGPASS")
	assert.NotContains(t, out.stderr, "hunter")
}

func TestAServerThatRepeatsThePassword(t *testing.T) {
	srv := redistest.Start(t, redistest.Single, "--rename-command", "AUTH", "")
	out := doctor(t.Context(), "-redis", "redis://:hunter2@"+srv.Addrs()[0]+"?protocol=2")
	assert.Equal(t, exitIncomplete, out.status)
	assert.Contains(t, out.stderr, "***")
	assert.NotContains(t, out.stderr, "hunter2")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAnUnfinishedRunIsNoSuccess(t *testing.T) {
	srv := redistest.Start(t, redistest.Single)
	for format := range formats {
		assert.Equal(t, exitIncomplete, run(t.Context(), []string{"-redis", srv.URL(), "-format", format}, fullDisk{}, new(bytes.Buffer)), format)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	out := doctor(ctx, "-redis", srv.URL())
	assert.Equal(t, exitInterrupted, out.status)
	assert.True(t, strings.HasPrefix(out.stdout, "Incomplete"), out.stdout)
}

func TestBadUsage(t *testing.T) {
	assert.Equal(t, outcome{exitUsage, "", "doctor: -redis is required, as in -redis host:port; see -h\n"}, doctor(t.Context()))
	help := doctor(t.Context(), "-h")
	assert.Equal(t, exitOK, help.status)
	assert.Contains(t, help.stdout, "-drop-oversized")

	srv := redistest.Start(t, redistest.Single)
	for args, want := range map[string]string{
		"-redis redis://:hunter2/@" + srv.Addrs()[0]: "percent-encode",
		"-redis hunter2:70000":                       "from 1 to 65535",
		"hunter2":                                    "no flag in front",
		"-:hunter2":                                  "unknown or malformed",
		"-fix":                                       "no flag -fix",
		"-shed=hunter2":                              "-shed has",
		"-rate hunter2":                              "-rate has",
		"-rate 0":                                    "-rate has",
		"-rate 20,000,000":                           "-rate is 20000000",
		"-max-size 0":                                "-max-size has",
		"-warn-size 2MiB":                            "above -max-size",
		"-sample 2":                                  "-sample has",
		"-sample 2m":                                 "between 1ms and 1m",
		"-timeout -1s":                               "-timeout is",
		"-format pdf":                                "text, json or html",
		"-saved-carts a,b:c":                         "-saved-carts",
		"-preview":                                   "add -set-ttl",
	} {
		out := doctor(t.Context(), append([]string{"-redis", srv.URL()}, strings.Fields(args)...)...)
		assert.Equal(t, exitUsage, out.status, args)
		assert.Contains(t, out.stderr, want, args)
		assert.NotContains(t, out.stderr, "hunter2", args)
		assert.Empty(t, out.stdout, args)
	}
}
