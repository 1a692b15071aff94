package cart_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/cart"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestAnACLRefusalChangesNothing(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	db := newDatabase()
	admin := open(t, srv, cart.Config{Database: db})
	admin.addToAll([]string{"ada", "guest"})
	admin.flush()
	before := admin.text("ada") + admin.text("guest")

	srv.OnEach(t, "ACL", "SETUSER", "shop", "on", ">password", "~*", "+@all")
	option := srv.ClientOption()
	option.Username, option.Password = "shop", "password"
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	defer client.Close()
	store, err := cart.New(client, admin.cfg)
	require.NoError(t, err)
	defer func() { _ = store.Close() }()

	for _, rule := range []string{"-evalsha", "resetkeys", "-time", "-get", "-zadd", "-set"} {
		srv.OnEach(t, "ACL", "SETUSER", "shop", "allkeys", "+@all", rule)
		_, update := store.Update(t.Context(), "ada", cart.Add("bun", 1))
		_, merge := store.Merge(t.Context(), "guest", "ada", cart.MergeAdd)
		for _, err := range []error{update, merge, store.Delete(t.Context(), "ada")} {
			assert.ErrorIs(t, err, cart.ErrUnavailable, rule)
			assert.NotErrorIs(t, err, cart.ErrOutcomeUnknown, rule)
			assert.Regexp(t, "NOPERM|ACL|user executing the script", err, rule)
		}
		admin.flush()
		require.Equal(t, before, admin.text("ada")+admin.text("guest"), rule)
		require.Equal(t, before, db.row("ada").Data+db.row("guest").Data, rule)
	}
}

func TestCloseCutsACheckShort(t *testing.T) {
	eachSaved(t, func(t *testing.T, s *shop, db *database) {
		s.redis("SET", "ada", bunCart(1, time.Now()))
		finish := db.stall(t, func() error { _, err := s.Check(t.Context()); return err })
		require.NoError(t, s.Close())
		err := finish()
		assert.ErrorIs(t, err, cart.ErrClosed)
		assert.NotErrorIs(t, err, cart.ErrUnavailable)
		assert.NotErrorIs(t, err, context.Canceled)
	})
}

func TestCallsThatOutlastCloseSayClosed(t *testing.T) {
	t.Parallel()
	db := newDatabase()
	s := open(t, redistest.Start(t, redistest.Mini), cart.Config{Database: db})
	get := db.stall(t, func() error { _, err := s.Get(t.Context(), "ada"); return err })
	remove := db.stall(t, func() error { return s.Delete(t.Context(), "bob") })
	flush := db.stall(t, func() error { return s.Flush(t.Context()) })
	assert.ErrorIs(t, s.Close(), cart.ErrPending)

	err := get()
	assert.ErrorIs(t, err, cart.ErrClosed)
	assert.NotErrorIs(t, err, cart.ErrUnavailable)
	for _, err := range []error{remove(), flush()} {
		assert.ErrorIs(t, err, cart.ErrClosed)
		assert.ErrorIs(t, err, cart.ErrPending)
	}
}

// logbook is the text that a Store has logged.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logbook) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func openLogged(t *testing.T) (*shop, *database, *logbook) {
	db, log := newDatabase(), &logbook{}
	cfg := cart.Config{Database: db, FlushEvery: 10 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(log, nil))}
	return open(t, redistest.Start(t, redistest.Single), cfg), db, log
}

func (d *database) awaitSaves(t *testing.T, more int64) {
	want := d.saves.Load() + more
	eventually(t, func() bool { return d.saves.Load() >= want })
}

func TestEachChangeOfStateIsLoggedOnce(t *testing.T) {
	t.Parallel()
	s, db, log := openLogged(t)
	s.update("ada", cart.Add("bun", 1))
	eventually(t, func() bool { return db.row("ada").Data != "" })
	assert.Zero(t, log.count("\n"))

	db.onSave(refuseBad)
	s.update("bad", cart.Add("bun", 1))
	db.awaitSaves(t, 5)
	assert.Equal(t, 1, log.count("\n"))
	assert.Equal(t, 1, log.count(errDatabase.Error()))

	s.intercept(func(string, []string, func()) error { return errLost })
	eventually(t, func() bool { return log.count(errLost.Error()) == 1 })
	s.mend()
	db.mend()
	eventually(t, func() bool { return log.count("level=INFO") == 2 })
	assert.Equal(t, 4, log.count("\n"))
}

func TestAPanicIsLoggedOnceWithItsStack(t *testing.T) {
	t.Parallel()
	s, db, log := openLogged(t)
	db.onSave(func([]cart.Record) error { panic("oops") })
	s.update("ada", cart.Add("bun", 1))
	db.awaitSaves(t, 5)
	db.onLoad(func() error { panic("oops") })
	for _, err := range s.useAll(t.Context(), "bob") {
		assert.ErrorIs(t, err, cart.ErrUnavailable)
	}
	assert.Equal(t, 2, log.count("\n"))
	assert.Equal(t, 1, log.count("(*database).Save"))
	assert.Equal(t, 1, log.count("(*database).Load"))
}
