package audit

import (
	"fmt"
	"slices"
)

// entryOverhead is what MEMORY USAGE leaves out: a key's place in the table of expiries,
// and its share of both tables' buckets.
const entryOverhead = 48

// plan scales the cache entries that were measured up to the planned number.
func (a *auditor) plan() {
	if a.cfg.PlannedEntries == 0 {
		return
	}
	var entries, inEntries, inKeys, used, capacity int64
	for _, p := range a.prefixes.table {
		inKeys += p.Bytes
		if p.owner == ownerCache {
			entries += p.Keys
			inEntries += p.Bytes + p.Keys*entryOverhead
		}
	}
	for _, n := range a.nodes {
		used += n.UsedMemory
		capacity += n.capacity()
	}
	switch {
	case slices.ContainsFunc(a.report.NotChecked, func(s Skipped) bool { return s.Check == checkKeyMemory }):
		a.skip("plan", "", "it needs MEMORY USAGE for every key")
		return
	case entries == 0:
		a.skip("plan", "", "no cache entry was there to measure")
		return
	}

	p := &Plan{Entries: a.cfg.PlannedEntries, EntryBytes: inEntries / entries, OtherBytes: max(max(used, inKeys)-inEntries, 0)}
	need := min(float64(p.Entries)*float64(p.EntryBytes)+float64(p.OtherBytes), 1<<61)
	p.LowBytes, p.HighBytes = int64(1.5*need), int64(2*need)
	a.report.Plan = p
	if p.LowBytes > capacity && !slices.ContainsFunc(a.nodes, func(n *node) bool { return n.capacity() == 0 }) {
		a.findings.add(Finding{Kind: PlanTooLarge, Serious: need > float64(capacity), Subject: "maxmemory",
			Problem: fmt.Sprintf("%s entries need %s with no headroom, and the primaries have %s.", count(p.Entries), size(int64(need)), size(capacity)),
			Advice:  fmt.Sprintf("Provide %s to %s over all primaries.", size(p.LowBytes), size(p.HighBytes)),
		}, 0)
	}
}
