package roll

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
)

// KeyName ends the key of each roll, after the prefix, a hash tag and a colon.
const KeyName = "roll"

// firstCount is where a counter starts. A wipe sets it back to 0, and the batches
// that are on their way then cannot carry it up to here again.
const firstCount = 1 << 20

// Seat is one Member on one primary's roll: its counter, its tail, and the gate
// that holds its commands back.
type Seat struct {
	member *Member
	server *link.Server
	key    string
	tally  command.Command
	wake   service.Signal
	// attended is closed when the last check has ended.
	attended chan struct{}

	trusted atomic.Uint64 // the epoch in which the gate is open, or 0
	heard   atomic.Uint64 // the epoch in which a check was last answered, or 0 after a failed one
	opened  atomic.Uint64 // the member's Openings when this gate last opened
	tried   atomic.Bool   // a check has enrolled, or failed

	unmended bool   // the last Mend of its own loss failed; only checks use it
	vouched  uint64 // the last epoch for which Config.Vouches was met; only checks use it

	mu        sync.Mutex
	confirmed int64 // the highest count that Redis has confirmed; 0 before enrolment
	uncounted int   // batches whose Tally failed
	tail      tail
	wrote     time.Time // lately; zero if never
	closings  uint64    // times that the gate was closed
	calling   bool      // the last check found a call open
	running   *round    // the check that is under way, or nil
	round     *round    // the one that begins next
}

// round is one check, for those who wait for it.
type round struct {
	done chan struct{}
	err  error // that waiting will not cure
}

func newSeat(m *Member, server *link.Server) *Seat {
	key := m.prefix + server.Tag + ":" + KeyName
	return &Seat{
		member: m, server: server, key: key, wake: service.NewSignal(), attended: make(chan struct{}),
		tally: command.Command{Name: "HINCRBY", Keys: []string{key}, Args: []string{"c:" + m.instance, "1"}},
		tail:  tail{limit: m.cfg.TailBytes}, round: &round{done: make(chan struct{})},
	}
}

// Open reports whether commands may go out on a connection of this epoch.
func (s *Seat) Open(epoch uint64) bool { return epoch != 0 && s.trusted.Load() == epoch }

// Opening stands still for as long as this primary may not have been replaced.
func (s *Seat) Opening() uint64 { return s.opened.Load() }

// Calling reports whether the gate is closed on a server that answers, so that it will soon open.
func (s *Seat) Calling() bool {
	epoch := s.server.Facts().Epoch
	return epoch != 0 && s.heard.Load() == epoch && !s.Open(epoch)
}

// Await waits until the gate is open. Its errors match batch.ErrNotSent.
func (s *Seat) Await(ctx context.Context) error {
	if s.Open(s.server.Facts().Epoch) {
		return nil
	}
	return s.await(ctx, false)
}

// Verify is Await after a check that began after the call. It is for a caller who
// finds data missing, and must know whether Redis has just been wiped.
func (s *Seat) Verify(ctx context.Context) error { return s.await(ctx, true) }

func (s *Seat) await(ctx context.Context, fresh bool) error {
	// The margin is a share of the time that is left, so one taken for each round would shrink to nothing.
	ctx, cancel := service.Sooner(ctx)
	defer cancel()
	for ; fresh || !s.Open(s.server.Facts().Epoch); fresh = false {
		if err := s.awaitRound(ctx, fresh); err != nil {
			return err
		}
	}
	return nil
}

// awaitRound waits for the next check, or unless fresh is set for the running one.
func (s *Seat) awaitRound(ctx context.Context, fresh bool) error {
	s.mu.Lock()
	next, running := s.round, s.running
	s.mu.Unlock()
	switch {
	case fresh:
		s.wake.Raise()
	case s.Open(s.server.Facts().Epoch):
		return nil
	case running != nil:
		next = running
	}
	select {
	case <-next.done:
		return errs.Wrap(batch.ErrNotSent, next.err)
	case <-s.server.Gone.Done():
		return errs.Wrap(batch.ErrNotSent, errors.New("the Cluster's slots have moved"))
	case <-s.member.svc.Stopping.Done(): // no check will follow
		return errs.Wrap(batch.ErrNotSent, context.Canceled)
	case <-ctx.Done():
		return errs.Wrapf(batch.ErrNotSent, "%w: %w", ErrCalling, ctx.Err())
	}
}

// Ticket is a batch of writes on its way.
type Ticket struct {
	// Tally is the command that must follow the writes, on the same connection.
	Tally command.Command

	epoch, closings uint64
	confirmed       int64
}

// Begin comes before a batch is sent. It reports false if the gate has closed.
func (s *Seat) Begin(epoch uint64) (Ticket, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Ticket{Tally: s.tally, epoch: epoch, closings: s.closings, confirmed: s.confirmed}, s.Open(epoch)
}

// Finish takes a batch's results and the reply to its Tally. If it returns an error, the
// writes that seem to have succeeded must be given that error in place of their replies.
//
// The mutex orders this against a check. Either the check comes later, and then it sees
// the batch's count and memos, or it came earlier and found trouble, and then the batch
// is not confirmed to anyone. So no write is confirmed behind the back of a roll call.
func (s *Seat) Finish(t Ticket, commands []command.Command, results []rueidis.RedisResult, tally *rueidis.RedisResult) error {
	count, err := tally.AsInt64()
	s.mu.Lock()
	defer s.mu.Unlock()
	// With no identity to go by, every new connection begins an epoch. That alone is no
	// reason to doubt a reply, and the next check still compares this batch's count.
	facts := s.server.Facts()
	replaced := facts.Epoch != t.epoch && (facts.Run != "" || facts.Suspect)
	switch {
	case s.closings != t.closings || replaced:
		return ErrForgotten
	case err == nil && count <= t.confirmed:
		s.closeGate()
		s.wake.Raise()
		return ErrForgotten
	case err == nil:
		s.confirmed = max(s.confirmed, count)
	default:
		// Redis is full, or the roll's slot is moving. The next check counts the batch.
		count = s.confirmed + 1
		s.uncounted++
	}

	if now := time.Now(); now.Sub(s.wrote) > checkEvery {
		if s.member.cfg.Dozes && now.Sub(s.wrote) > dozeAfter {
			s.wake.Raise()
		}
		s.wrote = now
	}
	s.remember(count, commands, results)
	return nil
}

// Note takes the place of Finish for a batch that ran but did not reach the replicas.
// Nobody is told that it is done, so losing it proves nothing. But later writes may build
// on it, as the expiry of a hold does, and if those are handed back it must go with them.
func (s *Seat) Note(t Ticket, commands []command.Command, results []rueidis.RedisResult, tally *rueidis.RedisResult) {
	count, err := tally.AsInt64()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && count > t.confirmed && s.closings == t.closings && s.server.Facts().Epoch == t.epoch {
		s.remember(count, commands, results)
	}
}

// remember needs the mutex.
func (s *Seat) remember(count int64, commands []command.Command, results []rueidis.RedisResult) {
	remember := s.member.cfg.Remember
	if remember == nil {
		return
	}
	for i := range commands {
		if command.Failed(&results[i]) != nil {
			continue
		}
		if text := remember(&commands[i], &results[i]); text != "" {
			s.tail.add(count, text)
		}
	}
}

// closeGate needs the mutex.
func (s *Seat) closeGate() {
	s.trusted.Store(0)
	s.closings++
}

// leave stays listed if the gate is closed, so that a loss which it has not mended counts as missing.
//
// A seat whose enrolment was cut short has nothing to lose, and Redis may have listed it all the
// same. It leaves only after its last check, which would otherwise list it again.
func (s *Seat) leave(ctx context.Context) {
	select {
	case <-s.attended:
	case <-ctx.Done():
		return
	}
	s.mu.Lock()
	enrolled := s.confirmed > 0
	s.mu.Unlock()

	conn, err := s.server.Conn(ctx)
	if err != nil {
		return
	}
	defer conn.Release()
	if !enrolled || s.Open(conn.Epoch) || s.member.dismissed.Load() {
		conn.Do(ctx, leaveScript.Call([]string{s.key}, s.member.instance))
	}
}
