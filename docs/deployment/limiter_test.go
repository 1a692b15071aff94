package deployment

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/gate"
)

func useLimiter(s site) running {
	ctx := s.Context()
	l, err := gate.NewLimiter(s.client, gate.LimiterConfig{
		Name: name, Rate: 1, Per: time.Hour, MinReplicas: s.minReplicas, MeterProvider: s.meters, RedisTimeout: patience,
	})
	s.ok(err)
	s.closeLater(l.Close)
	s.ok(l.Allow(ctx, "ann"))
	for range 2 {
		require.ErrorIs(s, l.Allow(ctx, "ann"), gate.ErrLimited)
	}
	s.ok(l.Block(ctx, "bot", time.Hour))
	s.ok(l.Block(ctx, "bob", time.Hour))
	s.ok(l.Unblock(ctx, "bob"))
	s.lose("gate:" + name + ":l:{blocks}:v1:records")
	s.await("the blocks to be handed back", func() bool { return len(s.srv.Keys(s, "gate:"+name+":l:{blocks}:v1:records")) == 1 })
	for range 3 {
		require.ErrorIs(s, l.Allow(ctx, "bot"), gate.ErrBlocked)
	}

	return running{close: l.Close, figures: func() map[string]float64 {
		n := l.Stats()
		return map[string]float64{
			"calls{answer=allowed}": float64(n.Allowed), "calls{answer=limited}": float64(n.Limited), "calls{answer=blocked}": float64(n.Blocked),
			"alone": float64(n.Alone), "forgotten": float64(n.Forgotten), "redis_errors": float64(n.RedisErrors), "blocks": float64(n.Blocks),
			"lost_writes": float64(n.LostWrites), "roll_calls": float64(n.RollCalls), "replica_timeouts": float64(n.ReplicaTimeouts),
		}
	}}
}
