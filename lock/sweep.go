package lock

import (
	"context"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// restPerPage spaces sweeps by the size of the server, so that they average one step of SCAN a second.
	restPerPage = time.Second
	pagePause   = 10 * time.Millisecond
)

// keepSwept removes old marks, and the locks and queues of dead instances, none of which has a TTL.
// Whoever wants such a lock clears it without waiting for this, unless it is of format v1.
func (l *Locker) keepSwept(s *server) {
	ctx := l.svc.Closing
	trouble := service.Trouble{Logger: s.logger, Begins: "the locks of dead instances cannot be swept", Ends: "sweeping works again"}
	for service.Sleep(ctx, max(l.cfg.TTL, restPerPage)) {
		l.marks.prune(s.Link().RedisTime(time.Now()))
		trouble.Note(ctx, l.sweep(ctx, s))
	}
}

func (l *Locker) sweep(ctx context.Context, s *server) error {
	layout, err := s.Refresh(ctx)
	if err != nil {
		return err
	}
	for _, primary := range layout {
		if err := l.sweepPrimary(ctx, s, primary); err != nil {
			return err
		}
	}
	return nil
}

// sweepPrimary does nothing while the key that the last sweep set, on any instance, lasts.
func (l *Locker) sweepPrimary(ctx context.Context, s *server, primary topology.Primary) error {
	rest := l.cfg.TTL
	keepOthersAway := func(flags ...string) error {
		args := append([]string{"1", "PX", millis(rest)}, flags...)
		return s.Do(ctx, command.Command{Name: "SET", Keys: []string{s.KeyOn(primary) + ":swept"}, Args: args}).Error()
	}
	switch err := keepOthersAway("NX"); {
	case rueidis.IsRedisNil(err):
		return nil
	case err != nil:
		return err
	}
	return s.Scan(ctx, primary, l.prefix+"{*", func(keys []string) error {
		if err := l.clearOverdue(ctx, s, keys); err != nil {
			return err
		}
		service.Sleep(ctx, pagePause)
		rest += restPerPage
		return keepOthersAway()
	})
}

func (l *Locker) clearOverdue(ctx context.Context, s *server, keys []string) error {
	for _, key := range keys {
		var call command.Command
		switch holder := strings.TrimSuffix(key, queueSuffix); {
		case strings.HasSuffix(key, "}"+doneSuffix):
			call = mark{}.command(key)
		case strings.HasSuffix(holder, "}"):
			nobody := newClaim(holder, l.channel, "", exclusive)
			call = releaseScript.Call(nobody.keys[:], nobody.owner, s.ttl)
		default:
			continue
		}
		if err := s.Do(ctx, call).Error(); err != nil {
			return err
		}
	}
	return nil
}
