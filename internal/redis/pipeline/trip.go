package pipeline

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/redis/roll"
)

// trip is the way of one batch to one primary.
type trip struct {
	server   *link.Server
	conn     *link.Conn
	replicas int        // to wait for
	seat     *roll.Seat // nil unless the batch is counted
	ticket   roll.Ticket
}

// board gets a connection on which commands like c may go out. Its errors match batch.ErrNotSent.
func (p *Pipeline) board(ctx context.Context, server *link.Server, c *command.Command) (trip, error) {
	for {
		t, err := p.connect(ctx, server, c.Durable)
		if err != nil || p.member == nil || c.Urgent {
			return t, err
		}
		seat := p.member.Seat(server)
		open := seat.Open(t.conn.Epoch)
		if open && c.Durable {
			t.seat = seat
			t.ticket, open = seat.Begin(t.conn.Epoch)
		}
		if open {
			return t, nil
		}
		t.conn.Release()
		if err := seat.Await(ctx); err != nil {
			return trip{}, err
		}
	}
}

// connect gives a batch that waits for replicas a connection to itself. WAIT speaks for
// its own connection only, and holds up all that comes behind it, reads included.
func (p *Pipeline) connect(ctx context.Context, server *link.Server, durable bool) (t trip, err error) {
	t.server = server
	// The shared connection comes first in any case, since making it brings the facts.
	if t.conn, err = server.Conn(ctx); err != nil || !durable {
		return t, err
	}
	if t.replicas = p.required(server); t.replicas > 0 {
		t.conn.Release()
		t.conn, err = server.Exclusive(ctx)
	} else if spare := server.Spare(); spare != nil {
		t.conn.Release()
		t.conn = spare
	}
	return t, err
}

// required returns how many replicas a write must reach.
func (p *Pipeline) required(server *link.Server) int {
	switch {
	case p.cfg.MinReplicas != 0:
		return max(p.cfg.MinReplicas, 0)
	case p.waitRefused.Load():
		return 0
	}
	return server.Attached()
}

// travel sends the commands, then the increment that counts them, then WAIT, all in one
// round trip. The increment is a write, so WAIT also covers a replay that wrote nothing.
func (p *Pipeline) travel(ctx context.Context, t trip, commands []command.Command) []rueidis.RedisResult {
	all := commands
	if t.seat != nil || t.replicas > 0 {
		var room [4]command.Command
		all = append(slices.Grow(room[:0], len(commands)+2), commands...)
	}
	if t.seat != nil {
		all = append(all, t.ticket.Tally)
	}
	trips := &p.plainTrips
	if t.replicas > 0 {
		trips = &p.waitingTrips
		all = append(all, command.Command{Name: "WAIT", Args: []string{strconv.Itoa(t.replicas), strconv.FormatInt(patience(ctx), 10)}})
	}

	began := trips.Start()
	replies := t.conn.Send(ctx, all...)
	trips.Since(ctx, began)
	results := replies[:len(commands):len(commands)]
	if t.replicas > 0 && slices.ContainsFunc(results, succeeded) {
		short := p.judgeWait(ctx, t, &replies[len(replies)-1])
		if short != nil && t.seat != nil {
			t.seat.Note(t.ticket, commands, results, &replies[len(commands)])
		}
		overrule(results, short)
	}
	p.followAsks(ctx, t, commands, results)
	if t.seat != nil && slices.ContainsFunc(results, succeeded) {
		overrule(results, t.seat.Finish(t.ticket, commands, results, &replies[len(commands)]))
	}
	return results
}

// patience is how many milliseconds WAIT may take: half of what ctx has left, and
// less than the ten seconds after which rueidis gives a silent connection up.
func patience(ctx context.Context) int64 {
	deadline, _ := ctx.Deadline()
	return min(max(time.Until(deadline).Milliseconds()/2, 1), 5000)
}

// judgeWait returns an error unless the writes have reached the replicas that they must.
func (p *Pipeline) judgeWait(ctx context.Context, t trip, reply *rueidis.RedisResult) error {
	reached, err := reply.AsInt64()
	byDefault := p.cfg.MinReplicas == 0
	switch {
	case err == nil && int(reached) >= t.replicas:
		return nil
	case byDefault && command.Replied(err) && !command.NotServing(err) && !command.Replied(err, "UNBLOCKED", "WAIT cannot be used with replica"):
		if !p.waitRefused.Swap(true) {
			p.cfg.Logger.Warn("Redis refuses WAIT, so writes do not wait for its replicas", "error", err)
		}
		return nil
	case byDefault && err == nil && t.conn.Recount(ctx) == nil && int(reached) >= t.server.Attached():
		return nil // a replica had left
	}
	p.shortfalls.Add(1)
	return &command.ShortOfReplicas{Reached: int(reached), Required: t.replicas, Cause: err}
}

// followAsks runs the commands whose keys have left with a slot that is still moving.
func (p *Pipeline) followAsks(ctx context.Context, t trip, commands []command.Command, results []rueidis.RedisResult) {
	for i := range results {
		if results[i].Error() == nil {
			continue
		}
		redirect, ok := rueidis.IsRedisErr(results[i].Error())
		if !ok {
			continue
		}
		switch addr, asked := redirect.IsAsk(); {
		case !asked:
		case t.replicas == 0:
			results[i] = p.link.Follow(ctx, commands[i])
		default:
			if node := p.cfg.Client.Nodes()[addr]; node != nil {
				results[i] = p.askAndWait(ctx, node, commands[i])
			}
		}
	}
}

func (p *Pipeline) askAndWait(ctx context.Context, node rueidis.Client, c command.Command) rueidis.RedisResult {
	required := p.cfg.MinReplicas
	for _, server := range p.link.View().Servers {
		if _, there := node.Nodes()[server.Addr()]; there {
			required = p.required(server)
		}
	}
	c.WithSource = true
	b := node.B()
	// rueidis gives a batch with its own WAIT a connection to itself.
	replies := node.DoMulti(ctx, b.Asking().Build(), c.Build(b), b.Wait().Numreplicas(int64(required)).Timeout(patience(ctx)).Build())
	if reached, err := replies[2].AsInt64(); succeeded(replies[1]) && int(reached) < required {
		return rueidis.NewErrorResult(&command.ShortOfReplicas{Reached: int(reached), Required: required, Cause: err})
	}
	return replies[1]
}

func succeeded(result rueidis.RedisResult) bool { return command.Failed(&result) == nil }

// overrule puts an error, if there is one, in the place of each success.
func overrule(results []rueidis.RedisResult, err error) {
	if err == nil {
		return
	}
	for i := range results {
		if succeeded(results[i]) {
			results[i] = rueidis.NewErrorResult(err)
		}
	}
}
