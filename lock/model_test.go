package lock_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/lock"
)

const readers = 10_000 // their limit

// party is a holder or a waiter in the model.
type party struct {
	lock.Claim
	limit int
	dead  bool // its place has lapsed
}

// model is what one lock must do: a list of holders, and a line that nobody passes.
type model struct{ holders, queue []*party }

func (m *model) fits(p *party) bool {
	return !slices.ContainsFunc(append(slices.Clone(m.holders), p), func(h *party) bool { return len(m.holders) >= h.limit })
}

func (m *model) admit() {
	for len(m.queue) > 0 && (len(m.holders) == 0 || m.holders[0].limit > 1) {
		first := m.queue[0]
		if !first.dead && !m.fits(first) {
			return
		}
		m.queue = m.queue[1:]
		if !first.dead {
			m.holders = append(m.holders, first)
		}
	}
}

func (m *model) arrive(p *party, queues bool) (holds bool) {
	m.admit()
	holds = len(m.queue) == 0 && m.fits(p)
	if holds {
		m.holders = append(m.holders, p)
	} else if queues {
		m.queue = append(m.queue, p)
	}
	return holds
}

func (m *model) remove(p *party) (held bool) {
	held = slices.Contains(m.holders, p)
	same := func(other *party) bool { return other == p }
	m.holders, m.queue = slices.DeleteFunc(m.holders, same), slices.DeleteFunc(m.queue, same)
	return held
}

func owners(parties []*party) []string {
	names := []string{}
	for _, p := range parties {
		names = append(names, p.Owner())
	}
	return names
}

// holders lists those who hold key in Redis.
func (s *site) holders() []string {
	text, err := s.do("GET", s.redisKey("")).ToString()
	if rueidis.IsRedisNil(err) {
		require.Zero(s.t, s.number("EXISTS", s.redisKey(":shares")))
		return nil
	}
	require.NoError(s.t, err)
	if holder, _, _ := strings.Cut(text, " "); holder != "shared" {
		return []string{holder}
	}
	names, err := s.do("ZRANGEBYSCORE", s.redisKey(":shares"), "(10000", "+inf").AsStrSlice()
	require.NoError(s.t, err)
	return names
}

// expire moves a holder's deadline into the past.
func (s *site) expire(p *party) {
	if p.limit == 1 {
		require.NoError(s.t, s.do("SET", s.redisKey(""), p.Owner()+" 1 1").Error())
	} else {
		require.NoError(s.t, s.do("ZADD", s.redisKey(":shares"), "20000", p.Owner()).Error())
	}
}

// step does one thing at random, to the model and to Redis.
func (m *model) step(t *testing.T, s *site, l *lock.Locker, random *rand.Rand, limits []int) {
	ctx := t.Context()
	pick := func(from []*party) *party { return from[random.IntN(len(from))] }
	switch dice := random.IntN(20); {
	case dice < 9 && len(m.queue) < 8 || len(m.holders) == 0:
		limit, queues := limits[random.IntN(len(limits))], dice > 1
		p := &party{Claim: l.Claim(key, limit), limit: limit}
		holds, _, err := p.Ask(ctx, queues)
		require.NoError(t, err)
		require.Equal(t, m.arrive(p, queues), holds)
	case dice < 14:
		p := pick(m.holders)
		for range 1 + dice%2 { // a release may be sent twice
			held, err := p.Leave(ctx)
			require.NoError(t, err)
			require.Equal(t, m.remove(p), held)
			m.admit()
		}
	case dice < 15:
		p := pick(m.holders)
		s.expire(p)
		m.remove(p)
		renewed, err := p.Renew(ctx)
		require.NoError(t, err)
		require.False(t, renewed)
	case dice < 16 || len(m.queue) == 0:
		renewed, err := pick(m.holders).Renew(ctx)
		require.NoError(t, err)
		require.True(t, renewed)
	case dice < 17:
		p := pick(m.queue)
		held, err := p.Leave(ctx)
		require.NoError(t, err)
		require.Equal(t, m.remove(p), held)
		m.admit()
	case dice < 18:
		p := pick(m.queue)
		p.dead = true
		require.NoError(t, s.do("ZADD", s.redisKey(":places"), "1", p.Owner()).Error())
	default:
		p := pick(slices.Concat(m.holders, m.queue))
		if !p.dead {
			holds, _, err := p.Ask(ctx, true)
			require.NoError(t, err)
			m.admit()
			require.Equal(t, slices.Contains(m.holders, p), holds)
		}
	}
}

func TestAdmissionFollowsTheModel(t *testing.T) {
	for seed, limits := range [][]int{{1}, {3}, {1, readers, readers, readers}, {1, 2, 2, 3, 3, 5, 5, readers}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			each(t, func(t *testing.T, s *site) {
				l, m, random := s.locker(), &model{}, rand.New(rand.NewPCG(uint64(seed), 21))
				most := 0
				for step := range 300 {
					m.step(t, s, l, random, limits)
					queue, err := s.do("ZRANGE", s.redisKey(":queue"), "0", "-1").AsStrSlice()
					require.NoError(t, err)
					require.Equal(t, owners(m.queue), queue, "step %d", step)
					require.ElementsMatch(t, owners(m.holders), s.holders(), "step %d", step)
					most = max(most, len(m.holders))
				}
				require.GreaterOrEqual(t, most, min(slices.Max(limits), 3))
			})
		})
	}
}
