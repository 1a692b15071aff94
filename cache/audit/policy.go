package audit

import (
	"fmt"
	"slices"
	"strings"
)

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
	allKeys, volatile := strings.HasPrefix(policy, "allkeys-"), strings.HasPrefix(policy, "volatile-")
	f := Finding{Kind: EvictionPolicy, Subject: "maxmemory-policy", Node: n.Addr,
		Advice: "Set it to noeviction, and keep caches on another Redis."}
	switch {
	case allKeys && s.any():
		f.Serious, f.Problem = true, fmt.Sprintf("%s can evict any key, including %s.", policy, somePrefixes(s.stock, s.locks, s.carts, s.savedCarts))
	case allKeys:
		f.Problem = policy + " can evict any key. No stock, lock or cart was seen here."
		f.Advice = "That suits a Redis for caches alone. Set it to noeviction before stock, locks or carts come here."
	case volatile && len(s.stock)+len(s.locks) > 0:
		f.Serious, f.Problem = true, fmt.Sprintf("%s can evict any key with a TTL: held locks, the request IDs of stock, and carts. This Redis has %s.",
			policy, somePrefixes(s.stock, s.locks, s.carts))
	case volatile && len(s.carts) > 0:
		f.Problem = fmt.Sprintf("%s can evict the carts in %s, which are lost unless they have a Database.", policy, somePrefixes(s.carts))
		f.Advice = "Set it to noeviction, or give the carts a Database and name their store as saved carts."
	default:
		if volatile && !n.scanned {
			a.skip("eviction policy", n.Addr, policy+" is judged by the keys, which were not scanned")
		}
		return
	}
	a.findings.add(f, 0)
}

func (a *auditor) judgeDurability(n *node, s stakes) {
	if a.tells(n, "persistence", "aof_enabled") && n.number("aof_enabled") == 0 {
		f := Finding{Kind: NoPersistence, Subject: "appendonly", Node: n.Addr, Advice: "Set appendonly to yes."}
		switch off := n.save != nil && *n.save == ""; {
		case off && len(s.stock)+len(s.carts) > 0:
			f.Serious, f.Problem = s.stock != nil, fmt.Sprintf("Neither appendonly nor save is on, so a restart loses %s.", somePrefixes(s.stock, s.carts))
		case off:
			f.Problem = "Neither appendonly nor save is on, so a restart loses every key."
			f.Advice = "Set appendonly to yes, unless this Redis holds only caches and the source can bear a cold start."
		case s.stock != nil:
			f.Problem = fmt.Sprintf("It is off, so after a restart %s forgets the orders since the last snapshot, and sells their units again.", somePrefixes(s.stock))
		}
		if f.Problem != "" {
			a.findings.add(f, 0)
		}
	}

	if n.info["role"] == "slave" {
		a.skip("replicas", n.Addr, "this server is itself a replica")
	} else if a.tells(n, "replicas", "connected_slaves") && n.number("connected_slaves") == 0 {
		a.findings.add(Finding{Kind: NoReplica, Subject: "connected_slaves", Node: n.Addr,
			Problem: "No replica is connected, so nothing can take over from this primary.",
			Advice:  "Add a replica, with Sentinel or Cluster to fail over to it."}, 0)
	}
}
