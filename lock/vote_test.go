package lock_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/lock"
)

func majorityOn(t *testing.T, clients []rueidis.Client, cfg lock.Config) *lock.Locker {
	cfg.Name, cfg.TTL, cfg.RedisTimeout = "jobs", longTTL, patience
	l, err := lock.NewMajority(clients, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

// alias is a client that knows its server by another name.
type alias struct{ rueidis.Client }

func (a alias) Nodes() map[string]rueidis.Client {
	nodes := map[string]rueidis.Client{}
	for addr, node := range a.Client.Nodes() {
		nodes["alias of "+addr] = node
	}
	return nodes
}

func TestServerWithTwoNamesHasOneVote(t *testing.T) {
	servers := newTrio(t, redistest.Single)
	var log journal
	twice, other := servers[0], servers[1]
	l := majorityOn(t, []rueidis.Client{twice.client, alias{twice.srv.Client(t)}, other.client}, lock.Config{Logger: log.logger()})
	require.NoError(t, other.do("SET", other.redisKey(""), "rival/1 1").Error())
	refused(t.Context(), t, l)
	assert.Len(t, log.with("same server"), 1)

	other.evict()
	assert.NoError(t, acquire(t, l).Release(t.Context()))
}

func TestTryAcquireTriesAgainAfterASplitVote(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	var clients []rueidis.Client
	for i, s := range servers {
		// Each server has another rival, who steps back once it has been seen.
		client, _ := s.tapped(acquiring, func(call int64, send func()) error {
			if send(); call == 1 {
				return s.do("DEL", s.redisKey("")).Error()
			}
			return nil
		})
		require.NoError(t, s.do("SET", s.redisKey(""), "rival/"+strconv.Itoa(i)+" 1").Error())
		clients = append(clients, client)
	}
	_, err := majorityOn(t, clients, lock.Config{}).TryAcquire(t.Context(), key)
	assert.NoError(t, err)
}

func TestTryAcquireAsksOnceIfARivalHasAMajority(t *testing.T) {
	servers := newTrio(t, redistest.Mini)
	clients, calls := make([]rueidis.Client, 3), make([]*atomic.Int64, 3)
	for i, s := range servers {
		clients[i], calls[i] = s.tapped(acquiring, nil)
		require.NoError(t, s.do("SET", s.redisKey(""), "rival/1 "+strconv.Itoa(i)).Error())
	}
	refused(t.Context(), t, majorityOn(t, clients, lock.Config{}))
	for _, count := range calls {
		assert.LessOrEqual(t, count.Load(), int64(1))
	}
}

func TestOneServersRefusalsAreLoggedOnce(t *testing.T) {
	servers := newTrio(t, redistest.Single)
	var log journal
	servers[2].srv.OnEach(t, "ACL", "SETUSER", "default", "-evalsha")
	l := majorityOn(t, []rueidis.Client{servers[0].client, servers[1].client, servers[2].client}, lock.Config{Logger: log.logger()})
	for range 5 {
		require.NoError(t, l.Do(t.Context(), key, context.Cause))
	}
	eventually(t, func() bool { return len(log.with("fails to vote")) > 0 })
	require.NoError(t, l.Close())
	warnings := log.with("fails to vote")
	require.Len(t, warnings, 1)
	assert.Regexp(t, "client=2.*NOPERM", warnings[0])
}
