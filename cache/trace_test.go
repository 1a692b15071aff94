package cache_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// journal keeps what a Loader logs.
type journal struct {
	level slog.Level
	mu    sync.Mutex
	lines []journalLine
}

type journalLine struct {
	text     string // the message and the values
	ofCaller bool   // its ctx came from begin
}

type journalHandler struct{ *journal }

func (j *journal) handler() slog.Handler { return journalHandler{j} }
func (j *journal) attach(c *config)      { c.Logger = slog.New(j.handler()) }

func (h journalHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }
func (h journalHandler) WithAttrs([]slog.Attr) slog.Handler               { return h }
func (h journalHandler) WithGroup(string) slog.Handler                    { return h }

func (h journalHandler) Handle(ctx context.Context, r slog.Record) error {
	line := journalLine{text: r.Message, ofCaller: ctx.Value(callerKey{}) != nil}
	r.Attrs(func(a slog.Attr) bool {
		line.text += "|" + a.Value.String()
		return true
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines, line)
	return nil
}

func (j *journal) all() []journalLine {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

// ofCaller returns the messages that carried a caller's ctx.
func (j *journal) ofCaller() (messages []string) {
	for _, line := range j.all() {
		if message, _, _ := strings.Cut(line.text, "|"); line.ofCaller {
			messages = append(messages, message)
		}
	}
	return messages
}

// about returns the lines that name an id, without it.
func (j *journal) about(id string) (texts []string) {
	for _, line := range j.all() {
		if before, after, ok := strings.Cut(line.text, "|"+id+"|"); ok {
			texts = append(texts, before+": "+after)
		}
	}
	return texts
}

func (f *fixture) do(fn func(context.Context) error) {
	f.Helper()
	begin(f, func(ctx context.Context) (bool, error) { return true, fn(ctx) }).value()
}

func TestOneKeyCanBeFollowed(t *testing.T) {
	everywhere(t, func(f *fixture) {
		here, there := &journal{level: slog.LevelDebug}, &journal{level: slog.LevelDebug}
		a := f.instance(here.attach)
		f.instance(there.attach)
		f.expect(a.Get, 1, "v1")
		f.expect(a.Get, 1, "v1")
		f.expect(a.Strict().Get, 1, "v1")
		f.do(func(ctx context.Context) error { return a.Write(ctx, 1, f.commit("v2")) })
		load := f.db.pause()
		refreshing := f.refresh(a, 1)
		load.await()
		f.do(func(ctx context.Context) error { return a.Invalidate(ctx, 1) })
		load.open()
		refreshing.value()

		want := []string{
			"load: loaded", "read: loaded", "read: local hit", "read: Redis hit", "write: stored",
			"invalidate: done", "load: loaded, not stored", "invalidate: done",
		}
		assert.Equal(f, want, here.about(f.id(1)))
		assert.Len(f, here.ofCaller(), len(want))
		f.await("the other instance", func() bool {
			return slices.Contains(there.about(f.id(1)), "invalidate: heard from another instance")
		})
	})
}

func TestLogsHoldNoValueAndWarnOnce(t *testing.T) {
	everywhere(t, func(f *fixture) {
		logs := &journal{level: slog.LevelDebug}
		a := f.instance(logs.attach, noLocal, maxValueSize(20), func(c *config) { c.Codec = inputCodec{} })
		f.db.set(1, "secret")
		f.db.set(2, strings.Repeat("secret", 10))
		for range 2 {
			f.plant(inputCodec{}, "-", "broken secret")
			f.getMany(a, 1, 2).value()
		}
		f.db.set(1, "new secret")
		assert.Equal(f, []int{1}, f.check(a, 10).value().Differed)

		warnings := slices.DeleteFunc(logs.ofCaller(), func(message string) bool { return !strings.Contains(message, " ") })
		assert.ElementsMatch(f, []string{
			"an entry cannot be decoded, and is loaded again",
			"a value is over MaxValueSize, and is not cached",
			"entries differ from the source",
		}, warnings)
		for _, line := range logs.all() {
			assert.NotContains(f, strings.ReplaceAll(line.text, f.name, ""), "secret")
		}
	})
}
