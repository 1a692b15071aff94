package gate_test

import (
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

// BenchmarkRoom fills a line through two instances, and then has everyone ask three times on
// changing instances. Commands are those that the server ran, the ones inside scripts included.
func BenchmarkRoom(b *testing.B) {
	for _, visitors := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(visitors), func(b *testing.B) {
			for b.Loop() {
				fillAndPoll(b, visitors)
			}
		})
	}
}

func fillAndPoll(b *testing.B, visitors int) {
	const polls = 3
	srv := redistest.Start(b, redistest.Single, "--latency-tracking-info-percentiles", "99")
	// The benchmark's visitors do not ask on time, so they get more patience.
	cfg := roomConfig(b, srv.Client(b), gate.RoomConfig{Patience: time.Hour, Stay: time.Hour}, stock.Item{Units: 500})
	rooms := []*gate.Room{openRoom(b, srv.Client(b), cfg), openRoom(b, srv.Client(b), cfg)}
	figure := func(name string) float64 {
		info, err := srv.OnEach(b, "INFO", "everything")[0].ToString()
		require.NoError(b, err)
		n, err := strconv.ParseFloat(regexp.MustCompile(name + `[:=]([\d.]+)`).FindStringSubmatch(info)[1], 64)
		require.NoError(b, err)
		return n
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	measure := func(what string, calls int) {
		commands, cpu, began := figure("total_commands_processed"), figure("used_cpu_user")+figure("used_cpu_sys"), time.Now()
		var next atomic.Int64
		var crowd sync.WaitGroup
		for range 1000 {
			crowd.Go(func() {
				for i := int(next.Add(1) - 1); i < calls; i = int(next.Add(1) - 1) {
					if _, err := rooms[(i+i/visitors+calls/visitors/polls)%2].Enter(b.Context(), fmt.Sprint(i%visitors)); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		crowd.Wait()
		b.ReportMetric(float64(calls)/time.Since(began).Seconds(), what+"s/s")
		b.ReportMetric((figure("total_commands_processed")-commands)/float64(calls), "commands/"+what)
		b.ReportMetric((figure("used_cpu_user")+figure("used_cpu_sys")-cpu)*1e6/float64(calls), "redis-µs/"+what)
	}

	heapBefore, redisBefore := heap(), figure("used_memory")
	measure("arrival", visitors)
	b.ReportMetric((heap()-heapBefore)/float64(len(rooms)*visitors), "instance-B/visitor")
	b.ReportMetric((figure("used_memory")-redisBefore)/float64(visitors), "redis-B/visitor")
	measure("poll", polls*visitors)
	b.ReportMetric(figure("latency_percentiles_usec_evalsha:p99")/1000, "script-p99-ms")
}
