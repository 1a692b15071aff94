package cart

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	// maxResends is how often a script that got no answer is sent again.
	maxResends = 2
	// maxRestores bounds the restores of one call, each undone by an eviction.
	maxRestores = 10
)

var errEvicted = errors.New("the cart keeps being evicted while it is restored")

// reply is a script's answer: a text alone, or a word with up to two texts.
type reply struct {
	word, text, more string
	doubt            error // why an earlier attempt got no answer
}

// run runs a script that starts with lua/cart.lua. It restores the cart if the
// script asks for that, and resends after a lost reply.
func (s *Store) run(ctx context.Context, script *command.Script, at address, args ...string) (reply, error) {
	return s.runWith(ctx, script, at, args, func() {})
}

// runWith is run with a function that may change args before each resend.
func (s *Store) runWith(ctx context.Context, script *command.Script, at address, args []string, beforeResend func()) (reply, error) {
	var doubt error
	fail := func(cause error) (reply, error) {
		if doubt != nil {
			return reply{}, errs.Wrap(ErrOutcomeUnknown, cause)
		}
		return reply{}, errs.Wrap(ErrUnavailable, cause)
	}
	var seen, loaded string
	for resends, restores := 0, 0; ; {
		if err := cmp.Or(ctx.Err(), s.svc.Stopping.Err()); err != nil {
			return fail(err)
		}
		message, err := s.redis.Do(ctx, s.call(script, at, seen, loaded, args)).ToMessage()
		switch {
		case wrongType(err):
			return reply{}, s.unreadable()
		case err != nil && changedNoCart(err):
			return fail(err)
		case err != nil:
			doubt = cmp.Or(doubt, err)
			resends++
			if resends > maxResends || command.Replied(err) {
				return fail(err)
			}
			service.Sleep(ctx, service.Backoff(resends-1))
			beforeResend()
			continue
		}

		r := parseReply(message)
		r.doubt = doubt
		switch r.word {
		case "unreadable":
			return reply{}, s.unreadable()
		case "load":
			restores++
			if restores > maxRestores {
				return fail(errEvicted)
			}
			seen = r.text
			loaded, err = s.load(ctx, at.owner())
			if errors.Is(err, ErrUnreadable) {
				return reply{}, err
			}
			if err != nil {
				return fail(err)
			}
		default:
			return r, nil
		}
	}
}

func (s *Store) call(script *command.Script, at address, seen, loaded string, args []string) command.Command {
	words := append(make([]string, 0, 7+len(args)), at.key)
	if s.cfg.Database != nil {
		words = append(words, at.unsaved)
	}
	keys := len(words)
	words = append(append(words, s.idleTTL, s.maxAge, at.name, seen, loaded), args...)
	return script.Call(words[:keys], words[keys:]...)
}

// changedNoCart reports whether a command that failed is sure to have left the carts
// as they were. An ACL can stop a script at any command, so a script that changes a
// cart does so with its last one.
func changedNoCart(err error) bool {
	return command.ChangedNothing(err) || command.RefusedInScript(err)
}

// wrongType reports whether a script met a key that is no string. Some servers put
// their own words before the code.
func wrongType(err error) bool {
	return command.Replied(err) && strings.Contains(err.Error(), "WRONGTYPE")
}

func parseReply(message rueidis.RedisMessage) reply {
	if message.IsString() {
		text, _ := message.ToString()
		return reply{text: text}
	}
	parts, _ := message.AsStrSlice()
	parts = append(parts, "", "", "")
	return reply{word: parts[0], text: parts[1], more: parts[2]}
}
