package audit

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

// node is one primary, and what is known of it.
type node struct {
	Node
	client    rueidis.Client
	info      map[string]string // nil if INFO is refused
	save      *string           // the setting; nil if CONFIG is refused or was not needed
	refused   map[string]error  // commands that are not worth sending again
	scanned   bool              // to the end
	dropped   int64             // bytes of oversized entries
	shed      bool              // some entry, or would in a preview
	usedAfter int64             // memory, once repairs have removed keys; 0 if they have not
	failure   error
}

// findPrimaries gets a client for each primary. The audit uses plain commands and not
// scripts, so that a user who may only read can run it.
func (a *auditor) findPrimaries(ctx context.Context) (topology.Layout, error) {
	layout, err := a.readLayout(ctx)
	if err != nil {
		return nil, err
	}
	for _, primary := range layout {
		n := &node{Node: Node{Addr: primary.Addr}, refused: map[string]error{}}
		if a.client.Mode() != rueidis.ClientModeCluster {
			n.Addr, n.client = "primary", a.client
			if addrs := slices.Collect(maps.Keys(a.client.Nodes())); len(addrs) == 1 {
				n.Addr = addrs[0]
			}
		} else {
			n.client = a.clientOf(ctx, primary)
		}
		if n.client == nil {
			n.failure = errors.New("the client has no connection to it")
		}
		n.Addr = oneLine(n.Addr)
		a.nodes = append(a.nodes, n)
	}
	return layout, nil
}

func (a *auditor) readLayout(ctx context.Context) (topology.Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, a.cfg.RedisTimeout)
	defer cancel()
	var askers service.Group
	defer askers.Wait(ctx)
	return topology.Read(ctx, a.client, &askers)
}

func (a *auditor) clientOf(ctx context.Context, primary topology.Primary) rueidis.Client {
	if client := a.client.Nodes()[primary.Addr]; client != nil {
		return client
	}
	// A redirect tells the client of a primary that is new to it.
	a.send(ctx, a.client, pttl(cachePrefix+"{"+primary.Tag(0)+"}"))
	for addr, client := range a.client.Nodes() {
		// Nodes that hide behind one address give only their ports.
		if addr == primary.Addr || strings.HasPrefix(primary.Addr, ":") && strings.HasSuffix(addr, primary.Addr) {
			return client
		}
	}
	return nil
}

// checkLayout notes a move or a failover, which can hide keys from the scan.
func (a *auditor) checkLayout(ctx context.Context, before topology.Layout) {
	after, err := a.readLayout(ctx)
	if err == nil && !after.Equal(before) {
		a.skip("keys that moved", "", "the cluster changed during the scan")
		a.hot.incomplete = true
	}
}

func (a *auditor) send(ctx context.Context, client rueidis.Client, commands ...command.Command) []rueidis.RedisResult {
	if len(commands) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.cfg.RedisTimeout)
	defer cancel()
	return command.Send(ctx, client, commands...)
}

// question is a plain command for one primary. Its answer is used only if there is one.
type question struct {
	check string // what goes unchecked if it is refused
	words []string
	use   func(answer rueidis.RedisResult)
}

// ask sends questions in one round trip. It fails only if the primary does.
func (a *auditor) ask(ctx context.Context, n *node, questions ...question) error {
	var (
		asked    []question
		commands []command.Command
	)
	for _, q := range questions {
		if err := n.refused[q.words[0]]; err != nil {
			a.skip(q.check, n.Addr, reasonOf(err))
			continue
		}
		asked = append(asked, q)
		commands = append(commands, command.Command{Name: q.words[0], Args: q.words[1:]})
	}
	for i, answer := range a.send(ctx, n.client, commands...) {
		q, err := asked[i], answer.Error()
		switch {
		case err == nil:
			q.use(answer)
		case rueidis.IsRedisNil(err), command.Replied(err, "WRONGTYPE"): // the key has gone or changed
		case !refusal(err):
			return err
		default:
			a.skip(q.check, n.Addr, reasonOf(err))
			if refusesCommand(err) {
				n.refused[q.words[0]] = err
			}
		}
	}
	return nil
}

// refusal reports whether a working server has turned a command down.
func refusal(err error) bool {
	return command.Replied(err) && !command.NotServing(err) && !command.Replied(err, "NOAUTH", "WRONGPASS")
}

// refusesCommand tells the refusal of a command from that of one key.
func refusesCommand(err error) bool {
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "unknown command") || strings.Contains(text, "unknown subcommand") ||
		strings.Contains(text, "permissions to run")
}

// reasonOf leaves out the arguments, which a server repeats for a command that it lacks.
func reasonOf(err error) string {
	reason, _, _ := strings.Cut(err.Error(), ", with args")
	return reason
}

func into(number *int64) func(rueidis.RedisResult) {
	return func(answer rueidis.RedisResult) { *number, _ = answer.AsInt64() }
}

func pttl(id string) command.Command { return command.Command{Name: "PTTL", Keys: []string{id}} }
