package audit

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

const (
	highMemory = 0.85
	// A primary is skewed if it has skewFactor times the mean of the others, and skewBytes more.
	skewFactor, skewBytes = 1.5, 8 << 20
)

// readServer reads a primary's figures. INFO has most settings too, and managed
// services allow it where they refuse CONFIG.
func (a *auditor) readServer(ctx context.Context, n *node) error {
	var keys int64
	err := a.ask(ctx, n,
		question{checkInfo, []string{"INFO"}, func(answer rueidis.RedisResult) {
			n.info = parseInfo(answer)
			n.UsedMemory, n.MaxMemory = n.number("used_memory"), n.number("maxmemory")
		}},
		question{"number of keys, for progress", []string{"DBSIZE"}, into(&keys)})
	a.total += keys
	if n.info["cluster_enabled"] == "1" && a.client.Mode() != rueidis.ClientModeCluster {
		a.skip("the other primaries", "", "the client is connected to one node of a Cluster")
		a.hot.incomplete = true
	}
	if err != nil || n.info["aof_enabled"] != "0" {
		return err
	}
	return a.ask(ctx, n, question{"snapshots", []string{"CONFIG", "GET", "save"}, func(answer rueidis.RedisResult) {
		values, _ := answer.AsStrMap()
		if save, ok := values["save"]; ok {
			n.save = &save
		} else {
			a.skip("snapshots", n.Addr, "CONFIG GET does not give save")
		}
	}})
}

func parseInfo(answer rueidis.RedisResult) map[string]string {
	text, _ := answer.ToString()
	info := map[string]string{}
	for line := range strings.Lines(text) {
		if field, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[field] = oneLine(value)
		}
	}
	return info
}

func (n *node) number(field string) int64 {
	number, _ := strconv.ParseUint(n.info[field], 10, 56)
	return int64(number)
}

func (n *node) isSentinel() bool {
	return cmp.Or(n.info["redis_mode"], n.info["server_mode"]) == "sentinel"
}

// capacity is maxmemory, or the machine's memory if there is none.
func (n *node) capacity() int64 { return cmp.Or(n.MaxMemory, n.number("total_system_memory")) }

// tells reports whether INFO has a field, and lists the check as left out if it has not.
func (a *auditor) tells(n *node, check, field string) bool {
	_, ok := n.info[field]
	if !ok {
		a.skip(check, n.Addr, "INFO does not give "+field)
	}
	return ok
}

func (a *auditor) judgeServers() {
	stakes := a.stakes()
	for _, n := range a.nodes {
		a.judgeCommands(n)
		if n.info == nil {
			continue
		}
		a.judgeMemory(n, stakes)
		a.judgePolicy(n, stakes)
		a.judgeDurability(n, stakes)
		a.judgeReplicas(n, stakes)
		a.judgeSkew(n)
	}
}

func (a *auditor) judgeMemory(n *node, s stakes) {
	if a.tells(n, "evictions", "evicted_keys") && n.number("evicted_keys") > 0 {
		advice := "Raise maxmemory, or shorten TTLs."
		if s.stock != nil {
			advice += " Reconcile the stock: some of it may have been evicted."
		}
		a.findings.add(Finding{Kind: Evictions, Subject: "evicted_keys", Node: n.Addr, Advice: advice,
			Problem: fmt.Sprintf("Redis has evicted %s keys since it started %s ago, or since CONFIG RESETSTAT.",
				count(n.number("evicted_keys")), roughly(time.Duration(n.number("uptime_in_seconds"))*time.Second)),
		}, n.number("evicted_keys"))
	}

	if !a.tells(n, "memory use", "used_memory") {
		return
	}
	if n.capacity() == 0 {
		a.skip("memory use", n.Addr, "INFO gives neither maxmemory nor total_system_memory")
		return
	}
	if share := float64(n.UsedMemory) / float64(n.capacity()); share > highMemory {
		// A Redis that holds only what may be evicted is meant to run full.
		evicts := n.MaxMemory > 0 && strings.HasPrefix(n.info["maxmemory_policy"], "allkeys-")
		f := Finding{Kind: HighMemory, Serious: !evicts || s.any(), Subject: "maxmemory", Node: n.Addr,
			Problem: fmt.Sprintf("%s of %s is in use: %.0f%%.", size(n.UsedMemory), size(n.capacity()), 100*share),
			Advice:  "Add memory or primaries, or shorten TTLs. The shed repair makes room for now.",
		}
		if after := float64(n.usedAfter) / float64(n.capacity()); after > 0 {
			f.Repaired = after <= highMemory
			f.Problem = fmt.Sprintf("%s of %s was in use: %.0f%%. After the repairs it is %.0f%%.", size(n.UsedMemory), size(n.capacity()), 100*share, 100*after)
		}
		if n.shed && !a.cfg.Preview {
			f.Advice = "Add memory or primaries, or shorten TTLs."
		}
		a.findings.add(f, n.UsedMemory)
	}
}

func (a *auditor) judgeSkew(n *node) {
	var sum, others int64
	for _, other := range a.nodes {
		if other != n && other.UsedMemory > 0 {
			sum, others = sum+other.UsedMemory, others+1
		}
	}
	if others == 0 {
		return
	}
	if mean := sum / others; float64(n.UsedMemory) > skewFactor*float64(mean) && n.UsedMemory > mean+skewBytes {
		a.findings.add(Finding{Kind: Skew, Subject: "used_memory", Node: n.Addr,
			Problem: fmt.Sprintf("This primary uses %s, and the others %s on average.", size(n.UsedMemory), size(mean)),
			Advice:  "Look for big keys on it, and for a hash tag that many keys share. Or rebalance the slots, outside a sale.",
		}, n.UsedMemory)
	}
}
