package audit

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// silentReplica is how many seconds without a word make a replica stalled. A sound one reports every second.
const silentReplica = 5

var replicaLine = regexp.MustCompile(`^ip=([^,]*),port=(\d+),state=(\w+),.*lag=(\d+)`)

// tryWait asks for no replica, and so returns at once.
func (a *auditor) tryWait(ctx context.Context, n *node) error {
	if n.number("connected_slaves") == 0 || n.info["role"] == "slave" {
		return nil
	}
	return a.ask(ctx, n, question{checkWait, []string{"WAIT", "0", "1"}, func(rueidis.RedisResult) {}})
}

// judgeCommands reports what the server gives to nobody. A refusal by the ACL says nothing of the application's user.
func (a *auditor) judgeCommands(n *node) {
	lacks := func(name string) bool {
		return n.refused[name] != nil && !strings.Contains(n.refused[name].Error(), "permissions")
	}
	if lacks("INFO") {
		a.risk(Finding{Kind: MissingCommand, Subject: "INFO", Node: n.Addr,
			Problem: "The server refuses it, so the library notices neither a restart nor a policy that evicts stock.",
			Advice:  "Allow INFO, or keep stock on a Redis that does."}, 0)
	}
	if lacks("WAIT") {
		a.risk(Finding{Kind: MissingCommand, Subject: "WAIT", Node: n.Addr,
			Problem: "The server refuses it, so writes do not wait for replicas, and a failover loses the latest.",
			Advice:  "Allow WAIT, or keep stock on a Redis that does."}, 0)
	}
}

func (a *auditor) judgeReplicas(n *node, s stakes) {
	if n.info["role"] == "slave" {
		a.skip("replicas", n.Addr, "this server is itself a replica")
		return
	}
	if !a.tells(n, "replicas", "connected_slaves") {
		return
	}

	online := 0
	for i := 0; n.info["slave"+strconv.Itoa(i)] != ""; i++ {
		replica := replicaLine.FindStringSubmatch(n.info["slave"+strconv.Itoa(i)])
		if replica != nil && replica[3] != "online" {
			continue
		}
		online++
		if replica == nil {
			continue
		}
		if lag, _ := strconv.ParseInt(replica[4], 10, 64); lag >= silentReplica {
			a.risk(Finding{Kind: StalledReplica, Serious: true, Subject: replica[1] + ":" + replica[2], Node: n.Addr,
				Problem: fmt.Sprintf("This replica has not answered for %d s. Writes wait for it, and fail.", lag),
				Advice:  "Mend the replica, or detach it."}, lag)
		}
	}
	// A proxy may count replicas, and list none.
	if n.number("connected_slaves") == 0 || online == 0 && n.info["slave0"] != "" {
		f := Finding{Kind: NoReplica, Subject: "connected_slaves", Node: n.Addr,
			Problem: "No replica is connected, so nothing can take over from this primary.",
			Advice:  "Add a replica, with Sentinel or Cluster to fail over to it."}
		change := "Give each primary a replica, with Sentinel or Cluster to fail over to it. Without one, a crash stops the sale."
		if n.number("connected_slaves") > 0 {
			f.Problem = "Its replicas are still copying the data, so nothing can take over from this primary."
			f.Advice = "Wait until a replica is online."
			change = f.Advice
		}
		a.findings.add(f, 0)
		a.require(s, NoReplica, change)
	}
	if n.info["min_slaves_good_slaves"] == "0" {
		a.risk(Finding{Kind: WritesRefused, Serious: true, Subject: "min-replicas-to-write", Node: n.Addr,
			Problem: "No replica is fit to count, so Redis refuses writes.", Advice: "Attach a replica, or lower that setting."}, 0)
	}
}
