package line

import (
	"context"
	"crypto/rand"
	_ "embed"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
)

var (
	//go:embed step.lua
	stepSource string
	//go:embed verify.lua
	verifySource string
)

// Outcome is what an ask comes to. The numbers are those of step.lua, which also
// uses them for the room's phase.
type Outcome int64

// The outcomes. A room before its opening has a phase that is none of them.
const (
	Waiting Outcome = iota
	Admitted
	Full
	SoldOut
	SaleClosed
)

func (o Outcome) over() bool { return o == SoldOut || o == SaleClosed }

// Answer is the room's word to one visitor.
type Answer struct {
	Outcome Outcome
	Ahead   int64
	Pause   time.Duration // until the next ask
	Until   time.Time     // the end of an admission
}

// reading is the stock as a step is told of it.
type reading struct {
	Supply
	capacity int64 // visitors who may be inside
	freed    int64 // a total of ended stays from before the stock was read
	began    time.Time
}

// result is a step's reply.
type result struct {
	news
	report
	doubt   int64 // places left empty because the reading was too old
	more    bool  // the step met its bound on work
	answers []Answer
}

// newsWithin is how long a step waits for the news of other instances' earlier steps.
const newsWithin = 100 * time.Millisecond

// step runs the script once, and brings the mirror up to date.
func (l *Line) step(ctx context.Context, r reading, leavers, askers []id) (result, error) {
	known := l.mirror.state().version
	l.steps.Add(1)
	res, err := l.parse(l.pipe.Send(ctx, l.stepCommand(r, leavers, askers))[0], len(askers))
	l.redisTrouble.Note(l.svc.Closing, err)
	if err != nil {
		l.redisErrors.Add(1)
		return result{}, err
	}
	res.sent = r.began
	if res.more {
		l.hurry.Raise()
	}

	// The mirror had this version before the step was sent, so Redis has lost it.
	if res.previous < known {
		l.mirror.forget()
		known = 0
	}
	// Applying this news ahead of what came before it would empty the mirror. If the earlier
	// news is slow the mirror stays unconfirmed, and the subscription brings both in order.
	if known > 0 && res.previous > known && l.subscriber.State() == link.Live {
		patience, cancel := context.WithTimeout(ctx, newsWithin)
		defer cancel()
		if !l.mirror.reach(patience, res.previous) {
			return res, nil
		}
	}
	l.mirror.apply(res.news)
	var dismissed []id
	for i, a := range res.answers {
		if a.Outcome.over() {
			dismissed = append(dismissed, askers[i])
		}
	}
	l.mirror.confirm(res.report, dismissed)
	return res, nil
}

func (l *Line) stepCommand(r reading, leavers, askers []id) command.Command {
	var soldOut int64
	if r.SoldOut {
		soldOut = 1
	}
	args := append(make([]string, 0, 13+len(leavers)+len(askers)), l.channel)
	for _, n := range []int64{
		r.capacity, r.freed, soldOut, millis(r.Opens), millis(r.Closes),
		l.cfg.Stay.Milliseconds(), l.cfg.turnUp().Milliseconds(), l.cfg.Patience.Milliseconds(),
		l.cfg.longestPause().Milliseconds(), l.cfg.MaxWaiting,
	} {
		args = append(args, strconv.FormatInt(n, 10))
	}
	args = append(args, rand.Text(), strconv.Itoa(len(leavers)))
	for _, visitors := range [][]id{leavers, askers} {
		for _, visitor := range visitors {
			args = append(args, string(visitor[:]))
		}
	}
	return l.stepScript.Call(l.keys, args...)
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func (l *Line) parse(reply rueidis.RedisResult, askers int) (res result, err error) {
	const header = 6
	items, err := reply.ToArray()
	if err != nil {
		return result{}, err
	}
	if len(items) != header+2*askers {
		return result{}, errUnreadable
	}
	text, _ := items[0].ToString()
	if res.news, err = parseNews(text); err != nil {
		return result{}, err
	}
	number := func(i int) int64 {
		n, _ := items[i].AsInt64() // the news has shown that this is our script's reply
		return n
	}
	res.clock, res.phase = time.Duration(number(1))*time.Millisecond, Outcome(number(2))
	res.opensIn, res.doubt, res.more = time.Duration(number(3))*time.Millisecond, number(4), number(5) == 1

	res.answers = make([]Answer, askers)
	for i := range res.answers {
		a, value := &res.answers[i], number(header+2*i+1)
		a.Outcome = Outcome(number(header + 2*i))
		switch a.Outcome {
		case Admitted:
			a.Until = time.UnixMilli(value)
		case Waiting:
			a.Ahead, a.Pause = value, l.cfg.pause(value)
		case Full:
			a.Pause = l.cfg.longestPause()
		case SoldOut, SaleClosed:
		}
	}
	return res, nil
}
