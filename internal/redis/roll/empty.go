package roll

import (
	"context"
	"sync"
	"time"

	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// What a missing roll means, as roll.lua takes it.
const (
	emptyUnknown = "unknown"
	emptyFirst   = "first"
	emptyWipe    = "wipe"
	// Others are running, but channels are shared by all databases of a server, so they may be on another.
	emptyUnsure = "unsure"
)

// maxGrace is what running instances get to reach an empty server, from when this process first
// found it serving. Its uptime is no measure of the time that they have had: a Cluster has to
// form, and an address can be moved to a spare that has stood idle for weeks.
const maxGrace = time.Second

// servingSince spares a process a wait for each of its clients and Names.
var servingSince sightings

// sightings holds when each run of a server was first seen.
type sightings struct {
	mu    sync.Mutex
	first map[string]time.Time
}

func (s *sightings) age(run string) time.Duration {
	const maxRuns = 1024
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.first[run]; !known {
		if s.first == nil || len(s.first) == maxRuns {
			s.first = map[string]time.Time{}
		}
		s.first[run] = time.Now()
	}
	return time.Since(s.first[run])
}

// explainEmpty tells a first start from a wipe. Nothing in Redis can, so it looks for instances that are running.
func (s *Seat) explainEmpty(ctx context.Context, facts *link.Facts, enrolled bool) string {
	if enrolled {
		return emptyWipe
	}
	if facts.Run != "" {
		service.Sleep(ctx, s.member.grace-servingSince.age(facts.Run))
	}
	ctx, cancel := context.WithTimeout(ctx, checkEvery)
	defer cancel()
	if s.member.othersListen(ctx) {
		return emptyUnsure
	}
	return emptyFirst
}
