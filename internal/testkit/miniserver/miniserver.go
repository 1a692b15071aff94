// Package miniserver runs miniredis, an in-process imitation of Redis, with a
// clock that moves by itself. It lets tests and examples run with only Go
// installed.
package miniserver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/rueidis"
)

const (
	// minStep is the shortest pause between two steps of the clock.
	minStep = 5 * time.Millisecond
	// restFactor is the pause after a step, as a multiple of what the step took.
	// A step visits every key while it blocks all commands, so a large database
	// gets a coarser clock and still has time for its clients.
	restFactor = 4
	// maxStep is the most that one step takes off. It comes off a TTL that was set
	// just before it too, so a longer one could end a lease between two renewals.
	maxStep = 250 * time.Millisecond
)

// Server is a miniredis on a loopback port. TIME is the wall clock. TTLs run
// down in steps, so a key can expire up to one step early or late: 5 ms with a
// few thousand keys, and longer with more. Past maxStep they only run slow.
type Server struct {
	redis *miniredis.Miniredis
	addr  string
	stop  context.CancelFunc
	clock sync.WaitGroup
}

// Start starts an empty server on a free port.
func Start() (*Server, error) {
	redis, err := miniredis.Run()
	if err != nil {
		return nil, fmt.Errorf("start miniredis: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{redis: redis, addr: redis.Addr(), stop: stop}
	started := time.Now()
	s.clock.Go(func() { s.runClock(ctx, started) })
	return s, nil
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return s.addr }

// ClientOption returns options that connect to the server. The client takes it
// for a Cluster of one node, and so checks hash tags.
func (s *Server) ClientOption() rueidis.ClientOption {
	return rueidis.ClientOption{
		InitAddress:  []string{s.addr},
		DisableCache: true, // miniredis has no client tracking
		AlwaysRESP2:  true, // Receive does not work with its RESP3
		// The default is a megabyte for each connection, which is half of what a test allocates.
		ReadBufferEachConn:  32 << 10,
		WriteBufferEachConn: 32 << 10,
	}
}

// Close stops the server and waits for its goroutines. It may be called again.
func (s *Server) Close() {
	s.stop()
	s.clock.Wait()
	s.redis.Close()
}

// runClock subtracts the passing time from all TTLs, which miniredis by itself
// leaves standing.
func (s *Server) runClock(ctx context.Context, last time.Time) {
	timer := time.NewTimer(minStep)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		now := time.Now()
		s.redis.FastForward(min(now.Sub(last), maxStep))
		last = now
		timer.Reset(max(minStep, restFactor*time.Since(now)))
	}
}
