package upgrade_test

import (
	"io"
	"math/rand/v2"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

// patience bounds every wait. Only a failing test gets near it.
const patience = 2 * time.Minute

// none is the argument or reply of a call that has none.
type none = bool

// instance is a running testdata/shop.
type instance struct {
	t       *testing.T
	name    string
	old     bool
	cmd     *exec.Cmd
	process *proctest.Process
	client  *rpc.Client
}

func (in *instance) start(program string, args ...string) {
	childIn, requests, err := os.Pipe()
	require.NoError(in.t, err)
	replies, childOut, err := os.Pipe()
	require.NoError(in.t, err)
	in.cmd = exec.Command(program, args...)
	in.cmd.Stdin, in.cmd.Stdout, in.cmd.Stderr = childIn, childOut, in.t.Output()
	in.process = proctest.Start(in.t, in.cmd)
	require.NoError(in.t, childIn.Close())
	require.NoError(in.t, childOut.Close())
	in.client = rpc.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{replies, requests})
	ask[bool](in, "Catalog.IsHot", "") // it answers once it has started
	require.False(in.t, in.t.Failed())
}

// stop lets the instance close its parts.
func (in *instance) stop() {
	require.NoError(in.t, in.client.Close())
	<-in.process.Exited()
	assert.True(in.t, in.cmd.ProcessState.Success(), "%s failed to shut down", in.name)
}

// ask makes a call that must succeed.
func ask[Reply, Args any](in *instance, method string, args Args) (reply Reply) {
	assert.NoError(in.t, in.client.Call(method, args, &reply), "%s(%v) on %s", method, args, in.name)
	return reply
}

// fleet is the instances that get traffic, and the traffic.
type fleet struct {
	t       *testing.T
	serving atomic.Pointer[[]*instance]
	busy    sync.RWMutex // read-locked by each round
	workers []*worker
}

// worker repeats one round of calls and checks.
type worker struct {
	name   string
	rounds atomic.Int64
}

func (f *fleet) all() []*instance { return *f.serving.Load() }

func (f *fleet) pick() *instance {
	all := f.all()
	return all[rand.N(len(all))]
}

func (f *fleet) serve(instances ...*instance) { f.serving.Store(&instances) }

// drain returns once the instance gets no more calls.
func (f *fleet) drain(in *instance) {
	f.paused(func() {
		f.serve(slices.DeleteFunc(slices.Clone(f.all()), func(other *instance) bool { return other == in })...)
	})
}

// paused runs check between two rounds.
func (f *fleet) paused(check func()) {
	f.busy.Lock()
	defer f.busy.Unlock()
	check()
}

// keep calls round with 1, 2, 3 and so on, until stop is called or the test fails.
func (f *fleet) keep(name string, round func(n int)) (stop func()) {
	w, done := &worker{name: name}, make(chan struct{})
	f.workers = append(f.workers, w)
	var stopping atomic.Bool
	go func() {
		defer close(done)
		for !stopping.Load() && !f.t.Failed() {
			f.busy.RLock()
			round(int(w.rounds.Load()) + 1)
			f.busy.RUnlock()
			w.rounds.Add(1)
		}
	}()
	stop = func() {
		stopping.Store(true)
		<-done
	}
	f.t.Cleanup(stop)
	return stop
}

// run waits until each worker has done that many more rounds.
func (f *fleet) run(rounds int64) {
	goals := make([]int64, len(f.workers))
	for i, w := range f.workers {
		goals[i] = w.rounds.Load() + rounds
	}
	for i, w := range f.workers {
		await(f.t, w.name+" goes on", func() bool { return w.rounds.Load() >= goals[i] })
	}
}

// await ends the test if the condition does not come true, or if anything fails meanwhile.
func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(patience); !t.Failed() && !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(giveUp), "timed out waiting until %s", what)
	}
	if t.Failed() {
		t.FailNow()
	}
}

// together runs do(0) to do(n-1) at once.
func together(n int, do func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { do(i) })
	}
	group.Wait()
}
