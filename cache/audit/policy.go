package audit

import (
	"fmt"
	"slices"
	"strings"
)

const adviceDisk = "Read the cause in Redis's log. It is often a full disk."

// stakes are the prefixes whose keys no load brings back. They count on every primary
// of a Cluster, since the next lock or cart may land on any.
type stakes struct {
	stock, locks []string
	carts        []string // with no Database
	savedCarts   []string // only their unsaved changes are at stake, and those have no TTL
}

func (s stakes) any() bool { return len(s.stock)+len(s.locks)+len(s.carts)+len(s.savedCarts) > 0 }

func (a *auditor) stakes() stakes {
	var s stakes
	for _, p := range a.prefixes.sorted() {
		switch {
		case p.owner == ownerStock:
			s.stock = append(s.stock, p.Name)
		case p.owner == ownerLock:
			s.locks = append(s.locks, p.Name)
		case p.owner == ownerCart && slices.Contains(a.cfg.SavedCarts, p.name):
			s.savedCarts = append(s.savedCarts, p.Name)
		case p.owner == ownerCart:
			s.carts = append(s.carts, p.Name)
		}
	}
	return s
}

func somePrefixes(groups ...[]string) string {
	all := slices.Concat(groups...)
	text := strings.Join(all[:min(len(all), 4)], "*, ") + "*"
	if len(all) > 4 {
		text += fmt.Sprintf(" and %d more", len(all)-4)
	}
	return text
}

func (a *auditor) judgePolicy(n *node, s stakes) {
	if !a.tells(n, "eviction policy", "maxmemory_policy") {
		return
	}
	policy := n.info["maxmemory_policy"]
	if !strings.HasPrefix(policy, "allkeys-") {
		return // volatile-* takes only what has a TTL, and the library can load all that again
	}
	f := Finding{Kind: EvictionPolicy, Subject: "maxmemory-policy", Node: n.Addr,
		Advice: "Set it to a volatile-* policy, which evicts only cache entries and saved carts, or to noeviction."}
	if s.any() {
		f.Serious = true
		f.Problem = fmt.Sprintf("%s can evict any key, including %s. With a maxmemory, stock refuses to work, as do locks and carts with no Database.",
			policy, somePrefixes(s.stock, s.locks, s.carts, s.savedCarts))
	} else {
		f.Problem = policy + " can evict any key. No stock, lock or cart was seen here."
		f.Advice = "Caches stay right under it, but one whose log or roll is evicted loads every entry again. A volatile-* policy prevents that."
	}
	a.findings.add(f, 0)
	a.require(s, EvictionPolicy, "Set maxmemory-policy to volatile-lru or noeviction. Under "+policy+", Redis may evict stock, locks and carts.")
}

func (a *auditor) judgeDurability(n *node, s stakes) {
	if a.tells(n, "persistence", "aof_enabled") && n.number("aof_enabled") == 0 {
		f := Finding{Kind: NoPersistence, Subject: "appendonly", Node: n.Addr, Advice: "Set appendonly to yes."}
		a.require(s, NoPersistence, "Set appendonly to yes. Without it, a restart loses the latest orders, or all.")
		switch off := n.save != nil && *n.save == ""; {
		case off && len(s.stock)+len(s.carts) > 0:
			f.Serious, f.Problem = s.stock != nil, fmt.Sprintf("Neither appendonly nor save is on, so a restart loses %s.", somePrefixes(s.stock, s.carts))
		case off:
			f.Problem = "Neither appendonly nor save is on, so a restart loses every key."
			f.Advice = "Set appendonly to yes, unless this Redis holds only caches and the source can bear a cold start."
		case s.stock != nil:
			f.Problem = fmt.Sprintf("It is off, so after a restart %s forgets the orders since the last snapshot. Unless a Ledger or a running instance knows of them, it sells their units again.", somePrefixes(s.stock))
		}
		if f.Problem != "" {
			a.findings.add(f, 0)
		}
	}

	if n.info["aof_last_write_status"] == "err" {
		a.risk(Finding{Kind: WritesRefused, Serious: true, Subject: "aof_last_write_status", Node: n.Addr,
			Problem: "Redis cannot append to its file, and so refuses writes.", Advice: adviceDisk}, 0)
	}
	if n.info["rdb_last_bgsave_status"] == "err" {
		a.risk(Finding{Kind: WritesRefused, Subject: "rdb_last_bgsave_status", Node: n.Addr,
			Problem: "The last snapshot failed. By default, Redis then refuses writes.", Advice: adviceDisk}, 0)
	}
}
