package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
	"github.com/shopcache/shopcache/internal/testkit/proctest"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

const secret = "hunter2"

// assertRefused checks for one line that gives the reason and no password.
func assertRefused(t *testing.T, got outcome, status int, reason string) {
	t.Helper()
	assert.Equal(t, status, got.status)
	assert.Contains(t, got.stderr, reason)
	assert.Equal(t, 1, strings.Count(got.stderr, "\n"), got.stderr)
	assert.NotContains(t, got.stdout+got.stderr, secret)
}

func TestBadCommandLines(t *testing.T) {
	closed := proctest.FreeAddr(t)
	url := "redis://:" + secret + "@" + closed
	for name, test := range map[string]struct {
		args   []string
		status int
		reason string
	}{
		"unknown flag":           {[]string{"-rediss", url}, exitUsage, "no flag -rediss"},
		"flag glued to value":    {[]string{"-redis " + url}, exitUsage, "unknown or malformed"},
		"three dashes":           {[]string{"---redis=" + url}, exitUsage, "unknown or malformed"},
		"no flag":                {[]string{url}, exitUsage, "no flag in front"},
		"no value":               {[]string{"-mysql"}, exitUsage, "-mysql has a missing"},
		"empty value":            {[]string{"-redis", ""}, exitUsage, "-redis is empty"},
		"URL for a port":         {[]string{"-serve", url}, exitUsage, "-serve: want a port"},
		"port out of range":      {[]string{"-serve", "70000"}, exitUsage, "-serve: want a port"},
		"Redis down":             {[]string{"-redis", url}, exitFailed, "connecting to Redis at " + closed},
		"Sentinel down":          {[]string{"-redis", url + "?master_set=m"}, exitFailed, "connecting to Redis at " + closed},
		"wrong scheme":           {[]string{"-redis", "http://:" + secret + "@" + closed}, exitFailed, "the Redis address: want"},
		"bad escape":             {[]string{"-redis", "redis://:" + secret + "%zz@" + closed}, exitFailed, "the Redis address: want"},
		"password and no host":   {[]string{"-redis", "redis://:" + secret}, exitFailed, "the Redis address: want"},
		"slash in password":      {[]string{"-redis", "redis://" + closed + "/" + secret + "@" + closed}, exitFailed, "percent-encode /"},
		"hash in password":       {[]string{"-redis", "redis://" + closed + "#" + secret + "@" + closed}, exitFailed, "percent-encode /"},
		"empty host in list":     {[]string{"-redis", url + ","}, exitFailed, "the Redis address: want"},
		"MySQL down":             {[]string{"-mysql", "u:" + secret + "@tcp(" + closed + ")/db"}, exitFailed, "cannot connect to MySQL at " + closed},
		"MySQL URL":              {[]string{"-mysql", "mysql://u:" + secret + "@" + closed + "/db"}, exitFailed, "-mysql: want"},
		"scheme before a DSN":    {[]string{"-mysql", "mysql://u:" + secret + "@tcp(" + closed + ")/db"}, exitFailed, "-mysql: want"},
		"password as network":    {[]string{"-mysql", "u:" + secret + "/db"}, exitFailed, "-mysql: want"},
		"no at sign":             {[]string{"-mysql", "u:" + secret + "tcp(" + closed + ")/db"}, exitFailed, "-mysql: want"},
		"retired option":         {[]string{"-mysql", "u@tcp(" + closed + ")/db?strict=true"}, exitFailed, "such as strict"},
		"password as option":     {[]string{"-mysql", "u@tcp(" + closed + ")/db?password=" + secret}, exitFailed, "the password goes in front"},
		"two databases":          {[]string{"-mysql", "a", "-postgres", "b"}, exitUsage, "not both"},
		"PostgreSQL down":        {[]string{"-postgres", "postgres://u;" + secret + "@" + closed + "/db"}, exitFailed, "cannot connect to PostgreSQL at " + closed},
		"not a URL":              {[]string{"-postgres", "u:" + secret + "@" + closed + "/db"}, exitFailed, "-postgres: want"},
		"no PostgreSQL database": {[]string{"-postgres", "postgres://u:" + secret + "@" + closed}, exitFailed, "-postgres: want"},
		"slash in its password":  {[]string{"-postgres", "postgres://" + closed + "/" + secret + "@" + closed + "/db"}, exitFailed, "-postgres: want"},
		"no database":            {[]string{"-mysql", "u:" + secret + "@tcp(" + closed + ")/"}, exitFailed, "name a database"},
	} {
		t.Run(name, func(t *testing.T) {
			assertRefused(t, shop(t, test.args...), test.status, test.reason)
		})
	}
}

func TestRefusedRedisPasswordIsNotPrinted(t *testing.T) {
	for name, args := range map[string][]string{
		"wrong password":    {"--requirepass", "another"},
		"server repeats it": {"--rename-command", "HELLO", "", "--rename-command", "AUTH", ""},
	} {
		t.Run(name, func(t *testing.T) {
			addr := redistest.Start(t, redistest.Single, args...).Addrs()[0]
			assertRefused(t, shop(t, "-redis", ":"+secret+"@"+addr), exitFailed, "connecting to Redis at "+addr)
		})
	}
}

func TestAPasswordTypedAsTheUserIsNotPrinted(t *testing.T) {
	got := shop(t, "-mysql", "shop;"+secret+"@tcp("+mariadbtest.Start(t).Addr()+")/shop")
	assertRefused(t, got, exitFailed, "cannot connect to MySQL") // how a server refuses an unknown user varies
}

func TestHelp(t *testing.T) {
	got := shop(t, "-h")
	assert.Equal(t, exitOK, got.status)
	assert.Contains(t, got.stdout, "-mysql DSN")
}

func TestListenAddress(t *testing.T) {
	for text, want := range map[string]string{
		"8080":                   "127.0.0.1:8080",
		":8080":                  "127.0.0.1:8080",
		"http://localhost:8080/": "localhost:8080",
		"[::1]:8080":             "[::1]:8080",
		"0.0.0.0:8080":           "0.0.0.0:8080",
	} {
		got, err := listenAddress(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
