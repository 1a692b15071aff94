package cart

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
	"github.com/shopcache/shopcache/internal/redis/roll"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	// doubtPrefix tells a doubt's token from a placeholder.
	doubtPrefix = "doubt "
	mendCarts   = 1000 // at a time
)

// mend is roll.Config.Mend. The steps of a merge and a delete are versions of a cart
// like any other, so handing back the latest version of each cart mends them too.
//
// With a database, an instance that is gone may have saved a later version than any
// that is handed back. So each loss also puts the primary's partitions in doubt.
func (s *Store) mend(ctx context.Context, loss roll.Loss) error {
	if !loss.Doubt && !loss.Proven && len(loss.Memos) == 0 {
		return nil
	}
	if s.cfg.Database != nil {
		if err := s.raiseDoubts(ctx, loss); err != nil {
			return err
		}
	}
	forgotten := 0
	keys := slices.Compact(slices.Sorted(slices.Values(loss.Memos)))
	for chunk := range slices.Chunk(keys, mendCarts) {
		var commands []command.Command
		for _, key := range chunk {
			text, found := s.latest.get(key)
			if !found {
				forgotten++
				continue
			}
			at := s.keys.addressOf(key)
			commands = append(commands, putBackScript.Call(s.appendKeys(nil, at), s.idleTTL, s.maxAge, at.name, text))
		}
		if err := s.sendAll(ctx, commands, true); err != nil {
			return err
		}
	}
	s.logLoss(loss, len(keys)-forgotten, forgotten)
	return nil
}

func (s *Store) logLoss(loss roll.Loss, handedBack, forgotten int) {
	lost := "changes to carts"
	if s.cfg.Database != nil {
		lost = "changes to carts that were not saved yet"
	}
	switch {
	case loss.Doubt:
		s.logger.Warn(lost+" are lost, if Redis forgot any that a stopped instance made",
			"cause", loss.Cause, "missing_instances", loss.Missing)
	case forgotten > 0 || !loss.Whole:
		s.logger.Error(lost+" are lost: Redis forgot more than this instance remembers",
			"cause", loss.Cause, "carts_handed_back", handedBack, "carts_known_lost", forgotten)
	}
}

func (s *Store) sendAll(ctx context.Context, commands []command.Command, urgent bool) (failed error) {
	calls := make([]pipeline.Call, len(commands))
	for i, c := range commands {
		c.Urgent = urgent
		calls[i] = s.redis.Start(c)
	}
	for _, call := range calls {
		failed = cmp.Or(failed, call.Wait(ctx).Error())
	}
	return failed
}

// keepWitnessing counts a write, which changes nothing, on each primary every second. An
// instance can start, save carts and stop, all while a replica is cut off. That replica's
// roll never hears of it, so only another instance's lost write can raise the doubt.
func (s *Store) keepWitnessing(ctx context.Context) {
	for service.Sleep(ctx, time.Second) {
		var commands []command.Command
		for _, server := range s.redis.Link().View().Servers {
			commands = append(commands, command.Command{Name: "DEL", Keys: []string{s.keys.prefix + server.Tag}, Durable: true})
		}
		_ = s.sendAll(ctx, commands, false) // the flusher reports trouble with Redis
	}
}

// raiseDoubts needs no database and no scan, so the roll call can end at once. Until a
// check has been through all carts, each call reads its cart's row.
func (s *Store) raiseDoubts(ctx context.Context, loss roll.Loss) error {
	var commands []command.Command
	doubt := doubtPrefix + token.New()
	for i := range s.keys.partitions {
		if key := s.keys.partitions[i].doubt; loss.Serves(key) {
			commands = append(commands, doubtScript.Call([]string{key}, doubt))
		}
	}
	defer s.doubted.Raise()
	return s.sendAll(ctx, commands, true)
}

// doubts is the partitions' doubts at one moment.
type doubts struct {
	tokens    [partitionCount]string // "" for none
	rollCalls int64
}

func (s *Store) readDoubts(ctx context.Context) (d doubts, failed error) {
	var calls [partitionCount]pipeline.Call
	for i := range calls {
		calls[i] = s.redis.Start(command.Command{Name: "GET", Keys: []string{s.keys.partitions[i].doubt}})
	}
	for i, call := range calls {
		result := call.Wait(ctx)
		d.tokens[i], _ = result.ToString()
		failed = cmp.Or(failed, command.Failed(&result))
	}
	d.rollCalls = s.redis.Safety().Calls
	return d, failed
}

func (s *Store) endDoubts(ctx context.Context, d doubts) error {
	if s.redis.Safety().Calls != d.rollCalls {
		return errors.New("the server was replaced during the scan, which may have missed carts")
	}
	commands := make([]command.Command, partitionCount)
	for i := range commands {
		p := &s.keys.partitions[i]
		commands[i] = checkedScript.Call([]string{p.doubt, p.deadlines}, d.tokens[i])
	}
	return s.sendAll(ctx, commands, false)
}

// keepSettlingDoubts checks all carts after this instance has raised a doubt, or a call has met one.
func (s *Store) keepSettlingDoubts(ctx context.Context) {
	trouble := service.Trouble{
		Logger: s.logger, Ends: "carts have been compared with the database",
		Begins: "carts cannot be compared with the database after Redis lost writes; until then each call reads its row",
	}
	for {
		select {
		case <-s.doubted:
		case <-ctx.Done():
			return
		}
		err := s.settleDoubts(ctx)
		if !errors.Is(err, errOthersTurn) {
			trouble.Note(ctx, err)
		}
		if err != nil {
			s.doubted.Raise()
			service.Sleep(ctx, time.Second)
		}
	}
}

// settleDoubts keeps its turn after a failure, so that the next scan comes turnLasts later.
func (s *Store) settleDoubts(ctx context.Context) error {
	found, err := s.readDoubts(ctx)
	if err != nil || cmp.Or(found.tokens[:]...) == "" {
		return err
	}
	turn := s.newTurn("check")
	hold := func() error { return turn.hold(ctx, turnLasts) }
	if err := hold(); err != nil {
		return err
	}
	if err := s.checkAll(ctx, &CheckReport{}, hold); err != nil {
		return err
	}
	return turn.hold(ctx, time.Millisecond)
}
