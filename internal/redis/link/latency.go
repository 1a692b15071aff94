package link

import (
	"context"
	"runtime"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// pingWithin bounds one measurement, with any dial that it needs.
	pingWithin = 2 * time.Second
	// glanceEvery is how often a measurement looks whether its reply is there.
	glanceEvery = 10 * time.Millisecond
)

// Latency bounds the time that a primary took over one round trip.
type Latency struct {
	// Least leaves out the time in which this process was too busy to take a reply.
	Least time.Duration
	// Most is what the clock showed.
	Most time.Duration
}

// Ping measures a round trip, which callers share. It travels on a connection of its
// own, so that it does not stand behind this process's commands.
func (s *Server) Ping(ctx context.Context) (Latency, error) {
	return s.pings.Add(struct{}{}, 0).Wait(ctx)
}

func (s *Server) ping(ctx context.Context, askers []struct{}) ([]Latency, error) {
	conn, err := s.Exclusive(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()

	awake, stop := s.link.timeAwake()
	began := time.Now()
	err = conn.Send(ctx, command.Command{Name: "PING"})[0].Error()
	took := time.Since(began)
	stop()
	least := min(<-awake, took)

	results := make([]Latency, len(askers))
	for i := range results {
		results[i] = Latency{Least: least, Most: took}
	}
	return results, err
}

// timeAwake counts glances until stop is called. Each stands for glanceEvery, however late
// it comes. So a starved or paused process counts little of the time that passes.
func (l *Link) timeAwake() (total <-chan time.Duration, stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	result := make(chan time.Duration, 1)
	l.svc.Go(func() {
		var awake time.Duration
		for service.Sleep(ctx, glanceEvery) {
			// A timer wakes its goroutine ahead of the others, and a reply does not.
			runtime.Gosched()
			awake += glanceEvery
		}
		result <- awake
	})
	return result, stop
}
