package pipeline_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// keeper is an instance that sets keys, and sets them again if Redis forgets them.
type keeper struct {
	*pipeline.Pipeline
	t   *testing.T
	svc *service.Service

	mu     sync.Mutex
	losses []roll.Loss
}

func newKeeper(t *testing.T, client rueidis.Client, change ...func(*pipeline.Config)) *keeper {
	k := &keeper{t: t, svc: service.New()}
	t.Cleanup(k.close)
	cfg := pipeline.Config{
		Client: client, Timeout: 2 * time.Second, Prefix: "keep:", Logger: slog.New(slog.DiscardHandler), NoBreaker: true,
		Roll: &roll.Config{Mend: k.mend, Remember: func(c *command.Command, _ *rueidis.RedisResult) string { return c.Keys[0] }},
	}
	for _, apply := range change {
		apply(&cfg)
	}
	k.Pipeline = pipeline.New(k.svc, cfg)
	k.Enrol()
	return k
}

func (k *keeper) close() { _ = k.svc.Close(service.Shutdown{}) }

func setting(key string) command.Command {
	c := plain("SET", key, "1")
	c.Durable = true
	return c
}

func (k *keeper) mend(ctx context.Context, loss roll.Loss) error {
	for _, key := range loss.Memos {
		assert.True(k.t, loss.Serves(key))
		c := setting(key)
		c.Urgent = true
		if err := k.Do(ctx, c).Error(); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.losses = append(k.losses, loss)
	return nil
}

func (k *keeper) saw(matches func(roll.Loss) bool) (n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, loss := range k.losses {
		if matches(loss) {
			n++
		}
	}
	return n
}

// must repeats a command until Redis answers it.
func (k *keeper) must(c command.Command) (n int64) {
	k.t.Helper()
	require.EventuallyWithT(k.t, func(t *assert.CollectT) {
		result := k.Do(k.t.Context(), c)
		assert.NoError(t, result.Error())
		n, _ = result.AsInt64()
	}, patience, glance)
	return n
}

func (k *keeper) set(from, to int) {
	k.t.Helper()
	for i := from; i < to; i++ {
		k.must(setting("keep:" + strconv.Itoa(i)))
	}
}

func (k *keeper) has(to int) {
	k.t.Helper()
	for i := range to {
		require.EqualValues(k.t, 1, k.must(plain("EXISTS", "keep:"+strconv.Itoa(i))), "key %d", i)
	}
}

func proven(loss roll.Loss) bool   { return loss.Proven }
func doubtful(loss roll.Loss) bool { return loss.Doubt }

func eachScene(t *testing.T, faults []redistest.Fault, test func(*testing.T, *redistest.Scene)) {
	for _, deployment := range []redistest.Deployment{redistest.OneAddress, redistest.UnderSentinel, redistest.InCluster} {
		for _, fault := range faults {
			t.Run(string(deployment)+"/"+string(fault), func(t *testing.T) {
				t.Parallel()
				test(t, redistest.StartScene(t, deployment, fault))
			})
		}
	}
}

func TestAWriteThatMissedTheReplicasIsHandedBackWithLaterOnes(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.LaggingReplica)
	k := newKeeper(t, scene.Client(t))
	k.set(0, 1)
	scene.Mark(t)
	var short *command.ShortOfReplicas
	require.ErrorAs(t, k.Do(t.Context(), setting("keep:1")).Error(), &short)
	scene.Server.ResumeReplicas(t, 0)
	k.set(2, 3)

	scene.Server.OnEach(t, "FLUSHALL")
	require.Eventually(t, func() bool { return k.saw(proven) > 0 }, patience, glance)
	k.has(3)
}

func TestANewcomerSeesNoLossThatAnIdleInstanceCanMend(t *testing.T) {
	t.Parallel()
	faults := []redistest.Fault{redistest.CutOffReplica, redistest.OldSnapshot, redistest.Flush, redistest.EmptyRestart}
	eachScene(t, faults, func(t *testing.T, scene *redistest.Scene) {
		early := newKeeper(t, scene.Client(t))
		early.set(0, 10)
		scene.Mark(t)
		early.set(10, 20)
		late := newKeeper(t, scene.Client(t)) // even its enrolment will be lost
		late.set(20, 30)

		scene.Strike(t)
		newKeeper(t, scene.Client(t)).has(30)
		assert.Positive(t, early.saw(proven))
		assert.Positive(t, late.Safety().Losses)
	})
}

func TestAFailoverThatLosesNothingRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	faults := []redistest.Fault{redistest.CleanFailover, redistest.PlannedFailover, redistest.FrozenPrimary}
	eachScene(t, faults, func(t *testing.T, scene *redistest.Scene) {
		a, b := newKeeper(t, scene.Client(t)), newKeeper(t, scene.Client(t))
		a.set(0, 10)
		b.set(10, 20)
		scene.Strike(t)
		began := time.Now()
		a.set(20, 30)
		t.Log("writing again after", time.Since(began))
		b.has(30)
		assert.Zero(t, a.saw(proven)+b.saw(proven))
		assert.Positive(t, a.Safety().Calls+b.Safety().Calls)
	})
}

func TestAnInstanceThatLostNothingWaitsForTheOneThatDid(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.CutOffReplica)
	mending, mend := make(chan struct{}), make(chan struct{})
	witness := newKeeper(t, scene.Client(t), func(cfg *pipeline.Config) {
		inner, once := cfg.Roll.Mend, sync.OnceFunc(func() { close(mending) })
		cfg.Roll.Patience = time.Minute
		cfg.Roll.Mend = func(ctx context.Context, loss roll.Loss) error {
			once()
			<-mend
			return inner(ctx, loss)
		}
	})
	other := newKeeper(t, scene.Client(t))
	other.set(0, 1)
	witness.set(1, 2)
	scene.Mark(t)
	witness.set(2, 3)
	scene.Strike(t)

	<-mending
	require.Eventually(t, func() bool { return other.Safety().Calls > 0 }, patience, glance)
	err := other.Do(t.Context(), plain("EXISTS", "keep:2")).Error()
	assert.ErrorIs(t, err, roll.ErrCalling)
	assert.True(t, command.ChangedNothing(err))
	close(mend)
	other.has(3)
	assert.Zero(t, other.saw(doubtful)+witness.saw(doubtful))
}

func TestAMissingInstanceOrARestartLeavesDoubt(t *testing.T) {
	t.Parallel()
	for fault, missing := range map[redistest.Fault]int{redistest.CleanFailover: 1, redistest.CleanRestart: 0} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			scene := redistest.StartScene(t, redistest.OneAddress, fault)
			client, network := scene.Server.Link(t)
			gone := newKeeper(t, client)
			gone.set(0, 1)
			if missing == 0 {
				gone.close()
			}
			network.Cut()
			scene.Strike(t)

			k := newKeeper(t, scene.Client(t))
			k.has(1)
			assert.Equal(t, 1, k.saw(func(loss roll.Loss) bool { return loss.Doubt && loss.Missing == missing }))
		})
	}
}

func TestATailThatIsTooShortSaysSo(t *testing.T) {
	t.Parallel()
	redistest.EachOwn(t, func(t *testing.T, srv *redistest.Server) {
		k := newKeeper(t, srv.Client(t), func(cfg *pipeline.Config) { cfg.Roll.TailBytes = 200 })
		k.set(0, 30)
		srv.OnEach(t, "FLUSHALL")
		require.NoError(t, k.Verify(t.Context(), "keep:29"))
		assert.Positive(t, k.saw(func(loss roll.Loss) bool { return loss.Proven && !loss.Whole && loss.Cause == roll.Wipe }))
		assert.EqualValues(t, 1, k.must(plain("EXISTS", "keep:29")))
	})
}

func TestAFirstStartCallsNoRoll(t *testing.T) {
	t.Parallel()
	redistest.EachOwn(t, func(t *testing.T, srv *redistest.Server) {
		a, b := newKeeper(t, srv.Client(t)), newKeeper(t, srv.Client(t))
		a.set(0, 10)
		b.set(10, 20)
		assert.Zero(t, a.Safety())
		assert.Zero(t, b.Safety())
	})
}

func TestOthersGetASecondOnAServerThatStartedEmptyAWhileAgo(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t, redistest.Single).Client(t)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		info, _ := client.Do(t.Context(), client.B().Info().Section("server").Build()).ToString()
		assert.Regexp(c, `uptime_in_seconds:([2-9]|\d\d)`, info, "a Cluster is this old when it begins to serve")
	}, patience, glance)

	began := time.Now()
	newKeeper(t, client).set(0, 1)
	assert.GreaterOrEqual(t, time.Since(began), time.Second)
}

func TestAStalledReplicaFailsWritesAndNotReads(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.LaggingReplica)
	client := scene.Client(t)
	k := newKeeper(t, client)
	k.set(0, 1)
	scene.Mark(t)

	write := k.Start(setting("keep:1"))
	k.has(2)
	var short *command.ShortOfReplicas
	assert.ErrorAs(t, write.Wait(t.Context()).Error(), &short)
	assert.EqualValues(t, 1, k.Safety().Shortfalls)

	careless := newKeeper(t, client, func(cfg *pipeline.Config) { cfg.MinReplicas = -1 })
	assert.NoError(t, careless.Do(t.Context(), setting("keep:2")).Error())
}

func TestAServerThatRefusesWaitIsUsedWithoutItUnlessItWasAskedFor(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.CleanFailover)
	scene.Server.OnEach(t, "ACL", "SETUSER", "default", "-wait")
	client := scene.Client(t)
	assert.NoError(t, newKeeper(t, client).Do(t.Context(), setting("keep:0")).Error())

	err := newKeeper(t, client, func(cfg *pipeline.Config) { cfg.MinReplicas = 1 }).Do(t.Context(), setting("keep:0")).Error()
	assert.ErrorContains(t, err, "NOPERM")
	assert.False(t, command.ChangedNothing(err))
}

func TestWithoutInfoTheCountersAndWaitStillWork(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.CutOffReplica,
		"--user", "blind", "on", "nopass", "~*", "&*", "+@all", "-info")
	blind := func() rueidis.Client { return scene.ClientAs(t, "blind") }
	witness, other := newKeeper(t, blind()), newKeeper(t, blind())
	witness.set(0, 1)
	other.has(1)
	scene.Mark(t)
	witness.set(1, 2)
	scene.Strike(t)
	other.has(2)
}

func TestLastingCommandsAreRefusedWhileRedisMayEvictAnything(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
	k, lasting := newKeeper(t, srv.Client(t)), setting("keep:0")
	lasting.Lasting = true
	err := k.Do(t.Context(), lasting).Error()
	assert.ErrorContains(t, err, "allkeys-lru")
	assert.True(t, command.ChangedNothing(err))
	k.set(1, 2)

	srv.OnEach(t, "CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	k.must(lasting)
}

func TestTheSameNameOnAnotherDatabaseIsNoSignOfAWipe(t *testing.T) {
	t.Parallel()
	srv := redistest.Start(t, redistest.Single)
	newKeeper(t, srv.Client(t)).set(0, 1)
	require.Eventually(t, func() bool {
		channels, _ := srv.OnEach(t, "PUBSUB", "CHANNELS", "keep:roll")[0].AsStrSlice()
		return len(channels) == 1
	}, patience, glance)

	option := srv.ClientOption()
	option.SelectDB = 1
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	other := newKeeper(t, client)
	other.set(0, 1)
	assert.Zero(t, other.saw(doubtful))
}
