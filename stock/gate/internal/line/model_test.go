package line

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// guest is what the model knows of one visitor.
type guest struct {
	name, id string
	next     time.Time // of their next call
	safe     time.Time // their place must last until then
	ahead    int64
	called   bool
	until    time.Time // set once they are admitted
	silent   bool      // they have stopped asking
}

// model is a room as one list and one count, beside the real one.
type model struct {
	*rig
	rand          *rand.Rand
	line, placed  []*guest
	held          int64
	arrivals      int
	seen          map[string]int // how often each kind of event came up
	mostRemaining time.Duration  // that a silent visitor's place can outlast its safe time
}

func TestOrderOfAdmissionAndNumberAdmitted(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		for seed, multiple := range []float64{1, 2} {
			r := newRig(t, srv, 3, func(c *Config) {
				c.Timing, c.Multiple = Timing{Stay: 6 * time.Second, Patience: 3 * time.Second}, multiple
			})
			m := &model{rig: r, rand: rand.New(rand.NewPCG(uint64(seed), uint64(srv.Kind()))), seen: map[string]int{}, mostRemaining: 11 * time.Second}
			m.supply.Units = 3
			for range 70 {
				m.second()
			}
			for _, event := range []string{"admitted", "lapsed", "left the line", "stayed too long", "ordered", "came back"} {
				require.Positive(t, m.seen[event], "seed %d: %s", seed, event)
			}
			require.Positive(t, m.lines[0].Stats().Remembered)
		}
	})
}

func (m *model) anyLine() *Line { return m.lines[m.rand.IntN(len(m.lines))] }

func (m *model) capacity() int { return int(float64(m.supply.Units) * m.cfg.Multiple) }

func (m *model) second() {
	m.pass(time.Second)
	if m.held > 0 && m.rand.IntN(2) == 0 {
		m.held, m.supply.Units = m.held-1, m.supply.Units+1
		m.seen["came back"]++
	}
	for _, l := range m.lines {
		m.tick(l)
		m.compare()
	}
	m.tick(m.anyLine()) // its reading is newer than every stay that has just ended
	m.compare()
	require.True(m, len(m.line) == 0 || len(m.placed) >= m.capacity(), "a place stands empty")

	for range m.rand.IntN(4) {
		m.arrivals++
		g := &guest{name: fmt.Sprint("guest ", m.arrivals), ahead: 1 << 30, safe: m.now()}
		g.id = stored(g.name)
		m.line = append(m.line, g)
		m.visit(g)
	}
	for _, g := range slices.Concat(m.placed, m.line) {
		if !g.silent && !g.next.After(m.now()) {
			m.act(g)
		}
	}
}

func (m *model) act(g *guest) {
	admitted, dice := !g.until.IsZero(), m.rand.IntN(40)
	switch {
	case admitted && dice < 6 || dice == 0:
		g.silent = true
	case admitted && dice < 30 || dice == 1:
		if !admitted {
			m.seen["left the line"]++
		} else if m.supply.Units > 0 && dice < 24 {
			m.held, m.supply.Units = m.held+1, m.supply.Units-1
			m.seen["ordered"]++
		}
		is := func(other *guest) bool { return other == g }
		m.line, m.placed = slices.DeleteFunc(m.line, is), slices.DeleteFunc(m.placed, is)
		m.leave(m.anyLine(), g.name)
		m.compare()
	default:
		m.visit(g)
	}
	admits, err := m.anyLine().Admits(m.Context(), g.name)
	require.NoError(m, err)
	require.Equal(m, !g.until.IsZero() && slices.Contains(m.placed, g), admits)
}

func (m *model) visit(g *guest) {
	l := m.anyLine()
	steps := l.steps.Load()
	a := m.ask(l, g.name)
	if l.steps.Load() != steps {
		m.compare()
	}
	if g.called {
		if g.until.IsZero() {
			g.until = m.now().Add(m.cfg.Stay)
			m.seen["admitted"]++
		}
		require.Equal(m, Admitted, a.Outcome)
		require.WithinDuration(m, g.until, a.Until, 0)
		return
	}
	rank := int64(slices.Index(m.line, g))
	require.Equal(m, Waiting, a.Outcome)
	require.True(m, rank <= a.Ahead && a.Ahead <= rank+rank/10, "Ahead is %d at rank %d", a.Ahead, rank)
	require.LessOrEqual(m, a.Ahead, g.ahead, "Ahead rose")
	// They come back at any time up to the last second of their patience.
	g.ahead, g.safe = a.Ahead, m.now().Add(a.Pause+m.cfg.Patience)
	g.next = m.now().Add(time.Duration(m.rand.IntN(int((a.Pause+m.cfg.Patience)/time.Second))) * time.Second)
}

// compare follows the room in what it is free to choose, and checks that it was free to.
func (m *model) compare() {
	line, placed := m.members(inLine), slices.Concat(m.members(called), m.members(inside))
	lapsed := func(g *guest) bool {
		if !g.until.IsZero() {
			over := !g.until.After(m.now())
			if over {
				m.seen["stayed too long"]++
			}
			return over
		}
		if slices.Contains(line, g.id) || slices.Contains(placed, g.id) {
			require.True(m, m.now().Before(g.safe.Add(m.mostRemaining)), "%s has long stopped asking", g.name)
			return false
		}
		require.False(m, m.now().Before(g.safe), "%s has lost their place", g.name)
		m.seen["lapsed"]++
		return true
	}
	m.line, m.placed = slices.DeleteFunc(m.line, lapsed), slices.DeleteFunc(m.placed, lapsed)

	for len(m.line) > len(line) {
		m.line[0].called = true
		m.line, m.placed = m.line[1:], append(m.placed, m.line[0])
		require.LessOrEqual(m, len(m.placed), m.capacity(), "too many were admitted")
	}
	require.Equal(m, idsOf(m.line), append([]string{}, line...))
	require.ElementsMatch(m, idsOf(m.placed), placed)
	for _, l := range m.lines {
		l.mirror.mu.RLock()
		remembered := len(l.mirror.places)
		l.mirror.mu.RUnlock()
		require.LessOrEqual(m, remembered, len(line)+len(placed), "a mirror keeps someone who has gone")
	}
}

func idsOf(guests []*guest) []string {
	ids := []string{}
	for _, g := range guests {
		ids = append(ids, g.id)
	}
	return ids
}
