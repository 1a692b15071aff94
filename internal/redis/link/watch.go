package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/service"
)

// promotionTakes is about how long Sentinel takes to announce a replica that it has promoted.
const promotionTakes = 3 * time.Second

// departure is a replica's leaving.
type departure struct {
	at     time.Time
	before int // replicas
	epoch  uint64
}

// Attached returns how many replicas a write should wait for.
//
// In a planned failover Sentinel first promotes a replica, and tells the clients a
// second or two later. Until then the old primary takes writes that nobody will keep,
// and all that it shows is a replica less. So under Sentinel one that left still counts
// for a while, and those writes fail.
func (s *Server) Attached() int {
	facts, left := s.Facts(), s.vanished.Load()
	if left != nil && left.epoch == facts.Epoch && time.Since(left.at) < promotionTakes {
		return max(facts.Replicas, left.before)
	}
	return facts.Replicas
}

// watch keeps the server connected and its facts fresh, so that an idle instance
// finds a new primary as soon as a busy one does.
func (s *Server) watch() {
	defer s.hangUp()
	var due time.Time
	for {
		s.followSentinel()
		s.closeSpares()
		if s.doubted.Swap(false) || !time.Now().Before(due) || !s.connected() {
			due = time.Now().Add(beatEvery)
			s.visit()
		}
		if !service.Sleep(s.Gone, retryEvery) {
			return
		}
	}
}

func (s *Server) connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main != nil
}

// followSentinel leaves the old primary when the client does. It asks no server.
func (s *Server) followSentinel() {
	if client := s.link.client; client.Mode() == rueidis.ClientModeSentinel {
		s.moveTo(strings.Join(slices.Sorted(maps.Keys(client.Nodes())), ","))
	}
}

func (s *Server) visit() {
	ctx, cancel := context.WithTimeout(s.Gone, beatWithin)
	defer cancel()
	main, err := s.Conn(ctx)
	if err != nil {
		return
	}
	defer main.Release()
	if s.examine(ctx, main) != nil || s.Facts().Run != "" {
		return
	}
	if aside, err := s.Exclusive(ctx); err == nil {
		defer aside.Release()
		_ = aside.Recount(ctx)
	}
}

// examine reads the facts again. Behind a proxy, even the identity can change on a connection.
func (s *Server) examine(ctx context.Context, conn *Conn) error {
	found, err := ask(ctx, conn.wire)
	switch {
	case err != nil || found.Run != "":
	case conn.exclusive:
		found.Replicas, err = countReplicas(ctx, conn.wire)
	default:
		found.Replicas = s.Facts().Replicas
	}
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			s.distrust(conn)
		}
		return err
	}
	conn.abandoned.Store(0)

	s.mu.Lock()
	defer s.mu.Unlock()
	if !conn.retired {
		s.learn(found, found.Succeeds(s.Facts().Identity))
	}
	return nil
}

// learn replaces the facts. A new epoch ends the connections of the old one. The caller holds the mutex.
func (s *Server) learn(found Facts, newEpoch bool) {
	known := s.Facts()
	s.replicated = s.replicated || found.Replicas > 0
	if !newEpoch {
		found.Epoch, found.Since, found.Suspect, found.Replaced = known.Epoch, known.Since, known.Suspect, known.Replaced
		if found.Replicas < known.Replicas && s.link.client.Mode() == rueidis.ClientModeSentinel {
			s.vanished.Store(&departure{at: time.Now(), before: known.Replicas, epoch: known.Epoch})
		}
		s.facts.Store(&found)
		return
	}

	found.Epoch, found.Since, found.Replaced = known.Epoch+1, time.Now(), make(chan struct{})
	s.retireAll()
	s.facts.Store(&found)
	close(known.Replaced)
	if found.Succeeds(known.Identity) {
		s.abandonAll()
		s.link.hub.reset()
	}
}
