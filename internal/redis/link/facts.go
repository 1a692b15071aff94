package link

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
)

var errReplica = errors.New("the server is a read-only replica, not a primary")

// Identity tells one primary's term of office from another's. It is zero where INFO is refused.
type Identity struct {
	// Run differs for each process.
	Run string
	// Promotion differs each time that a process is promoted. Redis forgets it when
	// it has had no replica for long, so an empty one says nothing.
	Promotion string
}

// Succeeds reports whether a server with this identity is another term than the earlier one.
func (id Identity) Succeeds(earlier Identity) bool {
	return id.Run != "" && earlier.Run != "" && (id.Run != earlier.Run || id.Promotion != "" && id.Promotion != earlier.Promotion)
}

// Facts is what the link knows of a primary. It never changes: the Server replaces it.
type Facts struct {
	Identity
	// Epoch rises whenever the server may have been replaced. It is 0 before the first connection.
	Epoch uint64
	// Since is when the epoch began.
	Since time.Time
	// Suspect is set if the epoch began with a gap that looks like a failover or a
	// restart, on a server whose identity is not to be had.
	Suspect bool

	Replicas int    // attached
	Promoted bool   // it has been a replica, so its data did not come from its own disk
	Evicts   string // the policy, if it lets Redis evict keys that have no TTL

	// Replaced is closed when the epoch ends.
	Replaced chan struct{}
}

var infoCommand = command.Command{Name: "INFO", Args: []string{"server", "memory", "stats", "replication"}}

// ask reads the facts. Where INFO is refused it returns none, and no error.
func ask(ctx context.Context, wire rueidis.CommandClient) (Facts, error) {
	text, err := command.SendOnce(ctx, wire, infoCommand)[0].ToString()
	if command.Replied(err) && !command.NotServing(err) && !command.Replied(err, "NOAUTH", "WRONGPASS") {
		return Facts{}, nil
	}
	if err != nil {
		return Facts{}, err
	}
	return parseInfo(text)
}

func parseInfo(text string) (Facts, error) {
	var (
		f                Facts
		previous, offset string
		limited          bool
	)
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch name {
		case "role":
			if value == "slave" {
				return Facts{}, errReplica
			}
		case "run_id":
			f.Run = value
		case "master_replid2":
			previous = value
		case "second_repl_offset":
			offset = value
		case "total_net_repl_input_bytes":
			f.Promoted = value != "0"
		case "maxmemory":
			limited = value != "0"
		case "maxmemory_policy":
			f.Evicts = value
		default:
			if strings.HasPrefix(name, "slave") && strings.Contains(value, "state=online") {
				f.Replicas++
			}
		}
	}
	if strings.Trim(previous, "0") != "" {
		f.Promotion = previous + "/" + offset
	}
	if !limited || !strings.HasPrefix(f.Evicts, "allkeys") {
		f.Evicts = ""
	}
	return f, nil
}

// countReplicas stands in for INFO. WAIT makes the primary ask its replicas, and
// counts those that answer. It blocks the connection for its 20 ms.
func countReplicas(ctx context.Context, wire rueidis.CommandClient) (int, error) {
	n, err := command.SendOnce(ctx, wire, command.Command{Name: "WAIT", Args: []string{"100", "20"}})[0].AsInt64()
	if command.Replied(err) {
		return 0, nil
	}
	return int(n), err
}
