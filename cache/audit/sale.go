package audit

import "slices"

// Answer says whether a deployment is safe for a sale.
type Answer string

// The answers. Whatever must change makes it Unsafe, even if other checks were left out.
const (
	Safe    Answer = "safe"
	Unsafe  Answer = "unsafe"
	Unknown Answer = "unknown"
)

// Sale is the verdict on a sale. It is stricter than [Report.Serious]: a lack of replicas does
// no harm today, but a sale cannot do without them. Unless Config.CachesOnly is set, it
// assumes that the Redis will hold stock, whether or not it has any yet.
type Sale struct {
	Answer Answer `json:"answer"`
	// Changes says what to do first, in a sentence or two each.
	Changes []string `json:"changes,omitempty"`
	// Unchecked names the checks in NotChecked without which it cannot be Safe.
	Unchecked []string `json:"unchecked,omitempty"`
}

// Checks that several steps name.
const (
	checkInfo     = "memory, evictions, policy, persistence and replicas"
	checkJournals = "journals"
	checkWait     = "WAIT"
)

// vital are the checks that a verdict rests on.
var vital = []string{
	checkInfo, checkJournals, checkWait, checkRights, checkLedger, checkOutbox, checkDatabase, checkRegions,
	"eviction policy", "persistence", "replicas", "memory use",
	"keys", "keys that moved", "the other primaries", "the rest of this primary",
}

// risk reports a finding that stands in the way of a sale, serious or not.
func (a *auditor) risk(f Finding, weight int64) {
	a.findings.add(f, weight)
	a.risks[f.Kind] = true
}

// require notes a setting that stock needs, and a Redis for caches does not.
func (a *auditor) require(s stakes, kind Kind, change string) {
	if s.any() || !a.cfg.CachesOnly {
		a.settings[kind] = change
	}
}

func (a *auditor) verdict(finished bool) Sale {
	var sale Sale
	for _, kind := range []Kind{EvictionPolicy, NoPersistence, NoReplica} {
		if change := a.settings[kind]; change != "" {
			sale.Changes = append(sale.Changes, change)
		}
	}
	said := map[string]bool{}
	for _, f := range a.report.Findings {
		inTheWay := !f.Repaired && (f.Serious || a.risks[f.Kind])
		if inTheWay && a.settings[f.Kind] == "" && !said[f.Advice] {
			said[f.Advice] = true
			sale.Changes = append(sale.Changes, f.Subject+": "+f.Problem+" "+f.Advice)
		}
	}
	for _, s := range a.report.NotChecked {
		if slices.Contains(vital, s.Check) && !slices.Contains(sale.Unchecked, s.Check) {
			sale.Unchecked = append(sale.Unchecked, s.Check)
		}
	}

	switch {
	case sale.Changes != nil:
		sale.Answer = Unsafe
	case sale.Unchecked != nil || !finished:
		sale.Answer = Unknown
	default:
		sale.Answer = Safe
	}
	return sale
}
