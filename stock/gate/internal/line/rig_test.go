package line

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// rig is a room whose stock and clocks the test sets. Its instances tick only when told to.
type rig struct {
	*testing.T
	srv     *redistest.Server
	admin   rueidis.Client
	cfg     Config
	lines   []*Line
	elapsed atomic.Int64
	read    func() (Supply, error)
	supply  Supply
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func newRig(t *testing.T, srv *redistest.Server, instances int, change func(*Config)) *rig {
	r := &rig{T: t, srv: srv, admin: srv.Client(t)}
	r.read = func() (Supply, error) { return r.supply, nil }
	r.cfg = Config{
		Name: redistest.Name(t), SKU: "lamp", Timing: Timing{Stay: 2 * time.Minute, Patience: 30 * time.Second},
		Multiple: 1, MaxWaiting: 1_000_000, Timeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
		Read: func(context.Context) (Supply, error) { return r.read() },
	}
	if change != nil {
		change(&r.cfg)
	}
	for range instances {
		r.lines = append(r.lines, r.start(r.admin))
	}
	r.pass(0)
	return r
}

// start returns an instance whose scripts take their time from a key.
func (r *rig) start(client rueidis.Client) *Line {
	svc := service.New()
	r.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })
	l := newIdle(svc, client, r.cfg)
	clock := strings.NewReplacer("redis.call('TIME')", fmt.Sprintf("redis.call('HMGET', '%s:time', 's', 'us')", l.keys[0]))
	l.stepScript, l.verifyScript = command.NewScript(clock.Replace(stepSource)), command.NewScript(clock.Replace(verifySource))
	l.now = r.now
	<-l.subscriber.Settled()
	return l
}

func (r *rig) now() time.Time { return epoch.Add(time.Duration(r.elapsed.Load())) }

func (r *rig) do(name, key string, args ...string) rueidis.RedisResult {
	result := command.Send(r.Context(), r.admin, command.Command{Name: name, Keys: []string{key}, Args: args})[0]
	require.NoError(r, command.Failed(&result))
	return result
}

// pass moves the clocks, with no step.
func (r *rig) pass(d time.Duration) {
	r.elapsed.Add(int64(d))
	r.do("HSET", r.lines[0].keys[0]+":time", "s", fmt.Sprint(r.now().Unix()), "us", fmt.Sprint(r.now().Nanosecond()/1000))
}

// run lets whole seconds pass, with a tick of each instance in each.
func (r *rig) run(d time.Duration) {
	for range d / time.Second {
		r.pass(time.Second)
		for _, l := range r.lines {
			r.tick(l)
		}
	}
}

func (r *rig) tick(l *Line) {
	l.fill(r.Context(), l.mirror.state().freed)
	r.settle(l)
}

// settle waits until every instance has heard what one has done. A stall of this process can
// cost a subscription some news, so an instance that stays behind is told of the gap.
func (r *rig) settle(actor *Line) {
	version, _ := r.do("HGET", actor.keys[0], "version").AsInt64()
	for _, l := range r.lines {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		if !l.mirror.reach(ctx, version) {
			l.mirror.forget()
			_, err := l.step(r.Context(), reading{}, nil, nil)
			require.NoError(r, err)
		}
		cancel()
	}
}

func (r *rig) ask(l *Line, visitor string) Answer {
	r.Helper()
	steps := l.steps.Load()
	a, err := l.Ask(r.Context(), visitor)
	require.NoError(r, err)
	if l.steps.Load() != steps {
		r.settle(l)
	}
	return a
}

func (r *rig) leave(l *Line, visitor string) {
	r.Helper()
	require.NoError(r, l.Leave(r.Context(), visitor))
	r.settle(l)
}

// crowd puts visitors "0", "1" and so on in line.
func (r *rig) crowd(l *Line, visitors int) {
	for first := 0; first < visitors; first += batchSize {
		var ids []id
		for i := first; i < min(first+batchSize, visitors); i++ {
			ids = append(ids, idOf(fmt.Sprint(i)))
		}
		_, err := l.sendAsks(r.Context(), ids)
		require.NoError(r, err)
	}
	r.settle(l)
}

// The sorted sets, as indexes into Line.keys.
const (
	inLine = 1
	called = 3
	inside = 4
)

func (r *rig) members(set int) []string {
	ids, err := r.do("ZRANGE", r.lines[0].keys[set], "0", "-1").AsStrSlice()
	require.NoError(r, err)
	return ids
}

func stored(visitor string) string {
	v := idOf(visitor)
	return string(v[:])
}
