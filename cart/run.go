package cart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/pipeline"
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

// cart returns the text of the cart that a reply holds, or "".
func (r reply) cart() string {
	if r.word == "" || r.word == "pending" || r.word == "merged" {
		return r.text
	}
	return ""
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
		case errors.Is(err, pipeline.ErrEvicting):
			return fail(fmt.Errorf("%w, give the Store a Database, or set AllowEviction", err))
		case err != nil && changedNoCart(err):
			return fail(err)
		case err != nil:
			doubt = cmp.Or(doubt, err)
			resends++
			_, short := errors.AsType[*command.ShortOfReplicas](err)
			if resends > maxResends || short || command.Replied(err) {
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
		case "load", "verify":
			restores++
			if restores > maxRestores {
				return fail(errEvicted)
			}
			seen = r.text
			loaded, err = s.lookFurther(ctx, at, r)
			if errors.Is(err, ErrUnreadable) {
				return reply{}, err
			}
			if err != nil {
				return fail(err)
			}
		default:
			if script != getScript {
				err = s.saveIfEvictable(ctx, at, r.cart())
			}
			return r, errs.Wrap(ErrOutcomeUnknown, err)
		}
	}
}

// lookFurther obeys a script that cannot go by what Redis has. With a database it returns the row.
func (s *Store) lookFurther(ctx context.Context, at address, r reply) (string, error) {
	if strings.HasPrefix(r.text, doubtPrefix) {
		s.doubted.Raise()
		return s.load(ctx, at.owner())
	}
	// The cart is missing. If Redis has just been wiped, an instance may be about to
	// hand back a later version than the database has.
	verifying, cancel := context.WithTimeout(ctx, s.cfg.RedisTimeout)
	defer cancel()
	if err := s.redis.Verify(verifying, at.key); err != nil || r.word == "verify" {
		return "", err
	}
	return s.load(ctx, at.owner())
}

func (s *Store) call(script *command.Script, at address, seen, loaded string, args []string) command.Command {
	words := s.appendKeys(make([]string, 0, 8+len(args)), at)
	keys := len(words)
	words = append(append(words, s.idleTTL, s.maxAge, at.name, seen, loaded), args...)
	c := script.Call(words[:keys], words[keys:]...)
	c.Durable = script != getScript
	c.Lasting = s.cfg.Database == nil && !s.cfg.AllowEviction
	return c
}

// appendKeys adds the keys that lua/cart.lua takes.
func (s *Store) appendKeys(words []string, at address) []string {
	if s.cfg.Database == nil {
		return append(words, at.key, at.deadlines)
	}
	return append(words, at.key, at.unsaved, at.doubt)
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
