package roll

import (
	"context"
	"fmt"
	"log/slog"
)

// vouch has the owner hand back what it relies on, once for each epoch.
func (s *Seat) vouch(ctx context.Context, epoch uint64) error {
	if !s.member.cfg.Vouches || s.vouched == epoch {
		return nil
	}
	if err := s.member.cfg.Mend(ctx, s.newLoss("")); err != nil {
		return fmt.Errorf("handing back what may be lost: %w", err)
	}
	s.vouched = epoch
	return nil
}

// mend hands back the batches past the stored count, and returns the count that this restores.
func (s *Seat) mend(ctx context.Context, stored int64, cause Cause) (int64, error) {
	loss := s.newLoss(cause)
	s.mu.Lock()
	s.closeGate() // from here on, no batch adds to the count or the tail
	upTo := s.confirmed
	if s.uncounted > 0 {
		upTo++
	}
	stored = max(stored, firstCount)
	loss.Proven = stored < s.confirmed
	loss.Memos, loss.Whole = s.tail.after(stored)
	s.mu.Unlock()

	if err := s.member.cfg.Mend(ctx, loss); err != nil {
		return 0, fmt.Errorf("handing back lost writes: %w", err)
	}
	if loss.Proven {
		s.member.losses.Add(1)
		s.member.logger.Warn("Redis has lost writes that it had confirmed", "cause", cause, s.primary(),
			"batches", upTo-stored, "all_remembered", loss.Whole)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed, s.uncounted = upTo, 0
	return upTo, nil
}

func (s *Seat) doubt(ctx context.Context, cause Cause, missing int) error {
	s.mu.Lock()
	s.closeGate()
	s.mu.Unlock()
	loss := s.newLoss(cause)
	loss.Doubt, loss.Missing = true, missing
	if err := s.member.cfg.Mend(ctx, loss); err != nil {
		return fmt.Errorf("recovering from a %s: %w", cause, err)
	}
	s.member.logger.Warn("Redis may have lost writes that no running instance can vouch for",
		"cause", cause, s.primary(), "missing_instances", missing)
	return nil
}

// primary names the server in a log record. A single server has no address, and slog leaves an empty Attr out.
func (s *Seat) primary() slog.Attr {
	if addr := s.server.Addr(); addr != "" {
		return slog.String("primary", addr)
	}
	return slog.Attr{}
}

func (s *Seat) newLoss(cause Cause) Loss {
	view := s.member.link.View()
	return Loss{Cause: cause, Tag: s.server.Tag, Serves: func(key string) bool { return view.Servers[view.Owner(key)] == s.server }}
}
