package audit

import (
	"cmp"
	"fmt"
)

// maxMembers is the most in a collection that is not the library's.
const maxMembers = 10_000

// limit is the most that one of the library's structures holds when all is well. Zero
// is no limit: holds, buyers and SKUs grow with the sale.
type limit struct {
	bytes, members int64
	advice         string
}

const adviceNotOurs = "The library never writes one so large. Find the program that did."

func limitOf(c class) limit {
	switch {
	case c.part == "roll": // two fields for each instance of the last day
		return limit{}
	case c.part == "fleet", c.part == "permits", c.part == "debts": // one for each running instance
		return limit{}
	case c.owner == ownerGate: // bounded by MaxCallers and MaxWaiting
		return limit{}
	case c.owner == ownerBloom:
		return limit{256 << 10, 100, adviceNotOurs + " Then Rebuild the filter."}
	case c.owner == ownerHotkey:
		return limit{1 << 10, 4096, adviceNotOurs}
	case c.owner == ownerLock:
		return limit{1 << 10, 10_000, adviceNotOurs}
	case c.owner == ownerCart && c.part == "unsaved":
		return limit{0, 10_000, "Carts are not reaching their Database. See the cart store's log."}
	case c.owner == ownerCart: // 500 lines, each as long as a line can be
		return limit{3 << 19, 0, "Every change rewrites the whole cart. Lower MaxLines, or shorten the attributes."}
	case c.part == "dead:":
		return limit{0, 9_999, "The list of dead letters is full. Read them with DeadLetters, and fix the consumer."}
	}
	return limit{1 << 20, 0, adviceNotOurs}
}

func (a *auditor) judgeKey(n *node, k *key) {
	report := func(f Finding, weight int64) {
		f.Subject, f.Node = shown(k.id), n.Addr
		repaired := k.dropped || f.Kind == NoTTL && k.givenTTL
		f.Repaired = repaired && !a.cfg.Preview
		a.findings.add(f, weight)
	}
	switch {
	case k.ttl == ttlNone && k.entry():
		report(Finding{Kind: NoTTL, Problem: "It never expires, and no volatile-* policy can evict it.",
			Advice: "Give it a TTL with the set-ttl repair. A Loader always sets one, so find the program that wrote it."}, k.bytes())
	case k.ttl == ttlNone && k.owner == ownerLock && k.part == "" && !k.hasDeadline:
		report(Finding{Kind: NoTTL, Serious: true, Problem: "The lock never expires, so it outlasts a holder that has died.",
			Advice: "Make sure that its holder has stopped, then remove it with UNLINK."}, 0)
	}

	if k.structure() {
		switch l := limitOf(k.class); {
		case l.members > 0 && k.members() > l.members:
			report(Finding{Kind: OverLimit, Advice: l.advice,
				Problem: fmt.Sprintf("It has %s members; a healthy one has up to %s.", count(k.members()), count(l.members))}, k.bytes())
		case l.bytes > 0 && k.typ == "string" && k.length > l.bytes:
			report(Finding{Kind: OverLimit, Advice: l.advice,
				Problem: fmt.Sprintf("It holds %s; a healthy one holds up to %s.", size(k.length), size(l.bytes))}, k.bytes())
		}
		return
	}

	serious, typ := k.size() > a.cfg.MaxSize, oneLine(cmp.Or(k.typ, "key"))
	switch {
	case k.members() > maxMembers:
		problem := fmt.Sprintf("The %s has %s members", typ, count(k.members()))
		if k.memory > 0 {
			problem += ", in " + size(k.memory)
		}
		report(Finding{Kind: HugeCollection, Serious: serious, Problem: problem + ".",
			Advice: "Split it or trim it. Read it in pages, and remove it with UNLINK, not DEL."}, k.members())
	case k.size() > a.cfg.WarnSize:
		f := Finding{Kind: BigKey, Serious: serious, Problem: fmt.Sprintf("The %s holds %s.", typ, size(k.size())),
			Advice: "Split it or compress it: other clients wait while it is read. Remove it with UNLINK, not DEL."}
		if k.owner == ownerCache {
			f.Advice = "Cache less of the row, or split it. Check the Loader's CompressAbove and MaxValueSize."
			if serious {
				f.Advice += " The drop-oversized repair removes it."
			}
		}
		report(f, k.size())
	}
}
