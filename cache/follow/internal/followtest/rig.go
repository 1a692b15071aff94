// Package followtest holds the tests that both followers must pass, and what their own tests share.
package followtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/follow"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// Patience bounds every wait. It is far above what a busy machine needs.
const Patience = 2 * time.Minute

// Absent is what a Rig's Loader has for a key with no row.
const Absent = "(absent)"

// role in the environment makes the test binary act as a follower or a writer.
const role = "FOLLOWTEST_ROLE"

// Main is a module's TestMain. command is its Main.
func Main(m *testing.M, command func()) {
	switch os.Getenv(role) {
	case "follower":
		command()
	case "writer":
		write(os.Args[1], os.Args[2], os.Args[3], os.Args[4])
	}
	redistest.Main(m)
}

// Subject is a follower with running servers.
type Subject struct {
	Open func(context.Context, rueidis.Client, string, follow.Config) (follow.Follower, error)
	// Flag names the database on the command line.
	Flag            string
	Driver, Address string
	Redis           *redistest.Server
	// Prepare and Retire are run for each new table, which they call $t, and after its test.
	Prepare, Retire []string
	// Stall makes commits wait for a standby, after they are streamed and before they show.
	Stall func(*Rig) (release func())
}

var tables atomic.Int32

// Rig is a table, and a Loader of its column v by its column id.
type Rig struct {
	*Subject
	testing.TB
	// Table is also the name of the cache and the follower.
	Table  string
	DB     *sql.DB
	Client rueidis.Client
	Loader *cache.Loader[string, string]
	Logged Log
	Loads  atomic.Int64
}

// Rig runs the statements, or with none makes the rows 1, 2 and 3.
func (s *Subject) Rig(tb testing.TB, statements ...string) *Rig {
	db, err := sql.Open(s.Driver, s.Address)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	r := &Rig{Subject: s, TB: tb, Table: fmt.Sprint("t", tables.Add(1)), DB: db, Client: s.Redis.Client(tb)}
	if statements == nil {
		statements = []string{"CREATE TABLE $t (id INT PRIMARY KEY, v VARCHAR(20), kind INT)",
			"INSERT INTO $t VALUES (1, 'old', 10), (2, 'old', 20), (3, 'old', 30)"}
	}
	r.Exec(statements...)
	r.Exec(s.Prepare...)
	tb.Cleanup(func() {
		for _, statement := range s.Retire {
			r.Await("it is retired", func() bool { return r.Try(statement) == nil })
		}
	})
	r.Loader = r.NewLoader(r.Client, cache.Config[string, string]{})
	return r
}

// NewLoader opens another Loader of the table. Nothing expires while a test runs.
func (r *Rig) NewLoader(client rueidis.Client, cfg cache.Config[string, string]) *cache.Loader[string, string] {
	if cfg.Name == "" {
		cfg.Name = r.Table
	}
	cfg.Load, cfg.TTL, cfg.LocalTTL, cfg.RedisTimeout, cfg.LoadTimeout = r.load, time.Hour, time.Hour, Patience, Patience
	cfg.Logger = slog.New(slog.DiscardHandler)
	loader, err := cache.New(client, cfg)
	require.NoError(r, err)
	r.Cleanup(func() { _ = loader.Close() })
	return loader
}

func (r *Rig) load(ctx context.Context, key string) (v string, err error) {
	r.Loads.Add(1)
	err = r.DB.QueryRowContext(ctx, fmt.Sprintf("SELECT v FROM %s WHERE id = '%s'", r.Table, key)).Scan(&v)
	if errors.Is(err, sql.ErrNoRows) {
		return Absent, nil
	}
	return v, err
}

// SQL puts the table's name for $t.
func (r *Rig) SQL(text string) string { return strings.ReplaceAll(text, "$t", r.Table) }

// Try runs a statement, with $t for the table's name.
func (r *Rig) Try(statement string) error {
	_, err := r.DB.Exec(r.SQL(statement))
	return err
}

// Exec requires each statement to succeed.
func (r *Rig) Exec(statements ...string) {
	r.Helper()
	for _, statement := range statements {
		require.NoError(r, r.Try(statement), statement)
	}
}

// Config follows the table by its key.
func (r *Rig) Config() follow.Config {
	return follow.Config{
		Name: r.Table, RedisTimeout: Patience, Logger: slog.New(slog.NewTextHandler(&r.Logged, nil)),
		Tables: []follow.Table{{Name: r.Table, Key: "id", Caches: []follow.Cache{r.Loader}}},
	}
}

// Launch opens a follower that lasts until the end of the test.
func (r *Rig) Launch(client rueidis.Client, cfg follow.Config) follow.Follower {
	r.Helper()
	f, err := r.Open(r.Context(), client, r.Address, cfg)
	require.NoError(r, err)
	r.Cleanup(func() { _ = f.Close() })
	return f
}

// Start launches the first follower of a Config, and waits until its clear is over.
func (r *Rig) Start(cfg follow.Config) follow.Follower {
	r.Helper()
	f := r.Launch(r.Client, cfg)
	r.AwaitPosition()
	return f
}

// Position returns the saved position and its key, or nothing.
func (r *Rig) Position() (key, value string) {
	for _, key := range r.Redis.Keys(r, "follow:"+r.Table+":") {
		if strings.Count(key, ":") == 2 {
			value, _ := r.Client.Do(r.Context(), r.Client.B().Get().Key(key).Build()).ToString()
			return key, value
		}
	}
	return "", ""
}

// AwaitPosition waits until there is a saved position.
func (r *Rig) AwaitPosition() {
	r.Helper()
	r.Await("a position is saved", func() bool {
		_, position := r.Position()
		return position != ""
	})
}

// Get reads keys through a Loader, and so caches them.
func (r *Rig) Get(loader *cache.Loader[string, string], keys ...string) (values []string) {
	r.Helper()
	for _, key := range keys {
		value, err := loader.Get(r.Context(), key)
		require.NoError(r, err)
		values = append(values, value)
	}
	return values
}

// Read is Get on the Rig's own Loader.
func (r *Rig) Read(keys ...string) []string { return r.Get(r.Loader, keys...) }

// AwaitValue waits until the Rig's Loader has a value.
func (r *Rig) AwaitValue(key, want string) {
	r.Helper()
	r.Await(key+" is "+want, func() bool { return r.Read(key)[0] == want })
}

// Await fails the test unless something comes to hold.
func (r *Rig) Await(what string, holds func() bool) {
	r.Helper()
	r.Logged.Await(r, what, holds)
}

// AwaitLog waits until the followers have logged the text.
func (r *Rig) AwaitLog(text string) {
	r.Helper()
	r.Await("the log has "+text, func() bool { return strings.Contains(r.Logged.String(), text) })
}

// Log is a buffer that is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Reset empties the log.
func (l *Log) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Reset()
}

// Await fails the test, and shows the log, unless something comes to hold.
func (l *Log) Await(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain until %s; the log has:\n%s", what, l.String())
		}
	}
}
