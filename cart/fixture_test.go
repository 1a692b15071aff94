package cart_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// patience bounds waits that end at once unless something is wrong.
const patience = time.Minute

var errLost = errors.New("the connection broke")

// shop is a Store whose scripts a test can intercept, with direct access to its keys.
type shop struct {
	*cart.Store
	t       *testing.T
	srv     *redistest.Server
	cfg     cart.Config
	client  rueidis.Client    // not intercepted
	scripts map[string]string // names by digest
	fault   atomic.Pointer[fault]
}

// fault gets a script's name, or "" for anything else, and a function that sends it.
type fault func(script string, cmd []string, send func()) error

// each runs a test on every kind of server.
func each(t *testing.T, cfg cart.Config, test func(t *testing.T, s *shop)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) { test(t, open(t, srv, cfg)) })
}

// eachSaved is each with a database, which only Flush writes to.
func eachSaved(t *testing.T, test func(t *testing.T, s *shop, db *database)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		db := newDatabase()
		test(t, open(t, srv, cart.Config{Database: db}), db)
	})
}

func open(t *testing.T, srv *redistest.Server, cfg cart.Config) *shop {
	t.Helper()
	cfg.Name, cfg.RedisTimeout = cmp.Or(cfg.Name, redistest.Name(t)), patience
	if cfg.Database != nil {
		cfg.FlushEvery, cfg.DatabaseTimeout = cmp.Or(cfg.FlushEvery, time.Hour), cmp.Or(cfg.DatabaseTimeout, patience)
	}
	s := &shop{t: t, srv: srv, cfg: cfg, client: srv.Client(t), scripts: loadScripts(t, srv)}
	var err error
	s.Store, err = cart.New(redistest.Tap(s.client, func(_ context.Context, cmds [][]string, send func()) error {
		// A script can share its batch with the counts of the backlog.
		cmd := cmds[max(slices.IndexFunc(cmds, func(cmd []string) bool { return len(cmd) > 1 && s.scripts[cmd[1]] != "" }), 0)]
		if f := s.fault.Load(); f != nil && len(cmd) > 1 {
			return (*f)(s.scripts[cmd[1]], cmd, send)
		}
		send()
		return nil
	}), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	require.NoError(t, s.Prime(t.Context()))
	return s
}

var loadedScripts sync.Map

// loadScripts makes sure that an intercepted script runs when it is first sent.
func loadScripts(t *testing.T, srv *redistest.Server) map[string]string {
	if names, ok := loadedScripts.Load(srv); ok {
		return names.(map[string]string)
	}
	names := map[string]string{}
	for name, source := range cart.ScriptSources() {
		digest, err := srv.OnEach(t, "SCRIPT", "LOAD", source)[0].ToString()
		require.NoError(t, err)
		names[digest] = name
	}
	loadedScripts.Store(srv, names)
	return names
}

// another opens a second instance on the same carts.
func (s *shop) another(changes ...func(*cart.Config)) *shop {
	cfg := s.cfg
	for _, change := range changes {
		change(&cfg)
	}
	return open(s.t, s.srv, cfg)
}

func (s *shop) intercept(f fault) { s.fault.Store(&f) }
func (s *shop) mend()             { s.fault.Store(nil) }

// onNext intercepts the next run of one script.
func (s *shop) onNext(name string, f func(cmd []string, send func()) error) {
	var used atomic.Bool
	s.intercept(func(script string, cmd []string, send func()) error {
		if script == name && !used.Swap(true) {
			return f(cmd, send)
		}
		send()
		return nil
	})
}

func loseReply(_ []string, send func()) error {
	send()
	return errLost
}

// delayNext holds up the next run of a script, as a network can, until arrive is called.
func (s *shop) delayNext(name string) (arrive func()) {
	held := make(chan []string, 1)
	s.onNext(name, func(cmd []string, _ func()) error {
		held <- cmd
		return errLost
	})
	return func() {
		cmd := <-held
		keys, err := strconv.Atoi(cmd[2])
		require.NoError(s.t, err)
		late := s.client.B().Arbitrary(cmd[:3]...).Keys(cmd[3 : 3+keys]...).Args(cmd[3+keys:]...).Build()
		require.NoError(s.t, s.client.Do(s.t.Context(), late).Error())
	}
}

func (s *shop) update(owner string, ops ...cart.Op) cart.Cart {
	s.t.Helper()
	c, err := s.Update(s.t.Context(), owner, ops...)
	require.NoError(s.t, err)
	return c
}

func (s *shop) get(owner string) cart.Cart {
	s.t.Helper()
	c, err := s.Get(s.t.Context(), owner)
	require.NoError(s.t, err)
	return c
}

func (s *shop) merge(guest, user string, mode cart.MergeMode) cart.Merged {
	s.t.Helper()
	merged, err := s.Merge(s.t.Context(), guest, user, mode)
	require.NoError(s.t, err)
	return merged
}

func (s *shop) flush() {
	s.t.Helper()
	require.NoError(s.t, s.Flush(s.t.Context()))
}

// holds requires an owner's lines, as brief writes them.
func (s *shop) holds(owner, want string) {
	s.t.Helper()
	require.Equal(s.t, want, brief(s.get(owner).Lines), owner)
}

// brief writes lines as "bun=2 cake/Ada=1(cents=9)", with a "!" before one that is not selected.
func brief(lines []cart.Line) string {
	words := make([]string, len(lines))
	for i, line := range lines {
		words[i] = fmt.Sprintf("%s=%d", strings.TrimSuffix(line.SKU+"/"+line.Variant, "/"), line.Quantity)
		if line.Attributes != "" {
			words[i] += "(" + line.Attributes + ")"
		}
		if !line.Selected {
			words[i] = "!" + words[i]
		}
	}
	return strings.Join(words, " ")
}

// redis runs a command on an owner's key.
func (s *shop) redis(name, owner string, args ...string) rueidis.RedisResult {
	s.t.Helper()
	result := s.client.Do(s.t.Context(), s.client.B().Arbitrary(name).Keys(s.KeyOf(owner)).Args(args...).Build())
	if !rueidis.IsRedisNil(result.Error()) {
		require.NoError(s.t, result.Error())
	}
	return result
}

func (s *shop) text(owner string) string {
	text, _ := s.redis("GET", owner).ToString()
	return text
}

// ttl is negative for a key that has none, or is gone.
func (s *shop) ttl(owner string) time.Duration {
	ms, _ := s.redis("PTTL", owner).AsInt64()
	return time.Duration(ms) * time.Millisecond
}

func (s *shop) evict(owner string) { s.redis("DEL", owner) }

// keys leaves out those that a Store has even with no carts.
func (s *shop) keys() []string {
	return slices.DeleteFunc(s.srv.Keys(s.t, "cart:"+s.cfg.Name+":"), regexp.MustCompile(`}:(roll|deadlines|turn:\w+)$`).MatchString)
}

// bunCart is the text of a cart with two buns.
func bunCart(version int64, written time.Time) string {
	return fmt.Sprintf("v1 cart %d %d 1 13 0 0\nbun: 2 1 5 -\n\n", version, written.UnixMilli())
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 5*time.Millisecond)
}

// database is a cart.Database in memory, with hooks that can delay or fail a call.
type database struct {
	mu           sync.Mutex
	rows         map[string]cart.Record
	loads, saves atomic.Int64
	beforeSave   atomic.Pointer[func([]cart.Record) error]
	afterLoad    atomic.Pointer[func() error]
	refuses      func(owner string) bool // set before the first call
}

var errDatabase = errors.New("the database says no")

func newDatabase() *database { return &database{rows: map[string]cart.Record{}} }

func (d *database) Load(_ context.Context, owners []string) (found []cart.Record, err error) {
	d.loads.Add(1)
	if d.refuses != nil && slices.ContainsFunc(owners, d.refuses) {
		return nil, errDatabase
	}
	for _, owner := range slices.Backward(owners) { // no order is promised
		if row := d.row(owner); row.Owner != "" {
			found = append(found, row)
		}
	}
	if hook := d.afterLoad.Load(); hook != nil {
		err = (*hook)()
	}
	return found, err
}

func (d *database) Save(_ context.Context, records []cart.Record) error {
	d.saves.Add(1)
	if hook := d.beforeSave.Load(); hook != nil {
		if err := (*hook)(records); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, record := range records {
		if d.rows[record.Owner].Version <= record.Version {
			d.rows[record.Owner] = record
		}
	}
	return nil
}

func (d *database) row(owner string) cart.Record {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rows[owner]
}

func (d *database) put(owner string, version int64, data string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rows[owner] = cart.Record{Owner: owner, Version: version, Data: data}
}

func (d *database) onSave(hook func([]cart.Record) error) { d.beforeSave.Store(&hook) }
func (d *database) onLoad(hook func() error)              { d.afterLoad.Store(&hook) }

func (d *database) fail() {
	d.onSave(func([]cart.Record) error { return errDatabase })
	d.onLoad(func() error { return errDatabase })
}

func (d *database) mend() {
	d.beforeSave.Store(nil)
	d.afterLoad.Store(nil)
}

// stall starts a call and returns once it is inside the database: before a Save
// has written, or after a Load has read. finish lets it go on, and returns its error.
func (d *database) stall(t *testing.T, call func() error) (finish func() error) {
	t.Helper()
	inside, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	wait := func() {
		d.mend()
		close(inside)
		select {
		case <-release:
		case <-t.Context().Done():
		}
	}
	d.onLoad(func() error { wait(); return nil })
	d.onSave(func([]cart.Record) error { wait(); return nil })
	go func() { done <- call() }()
	select {
	case <-inside:
	case err := <-done:
		require.FailNow(t, "the call did not reach the database", "%v", err)
	}
	return func() error {
		close(release)
		return <-done
	}
}
