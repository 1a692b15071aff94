package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/shopcache/shopcache/cache/audit"
)

// view is a report with the wording that the formats share.
type view struct {
	audit.Report
	Incomplete bool `json:"incomplete"`
	ExitStatus int  `json:"exit_status"`

	opts options
}

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	return humanize.IBytesN(uint64(bytes), 3)
}

func plural(n int64, one, many string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), one, many)
}

func level(f audit.Finding) string {
	switch {
	case f.Repaired:
		return "repaired"
	case f.Serious:
		return "serious"
	}
	return "warning"
}

// Verdict is the report in one line.
func (v view) Verdict() string {
	counts := map[string]int64{}
	for _, f := range v.Findings {
		counts[level(f)]++
	}
	for _, n := range v.Unlisted {
		counts["unlisted"] += n
	}
	var parts []string
	add := func(n int64, one, many string) {
		if n > 0 {
			parts = append(parts, plural(n, one, many))
		}
	}
	add(counts["serious"], "serious finding", "serious findings")
	add(counts["warning"], "warning", "warnings")
	add(counts["repaired"], "repaired", "repaired")
	add(counts["unlisted"], "more not listed", "more not listed")
	if parts == nil {
		parts = []string{"Nothing found"}
	}
	add(int64(len(v.NotChecked)), "check left out", "checks left out")
	if v.Incomplete {
		return "Incomplete: " + strings.Join(parts, ", ")
	}
	return strings.Join(parts, ", ")
}

// Scope says what was looked at, and when.
func (v view) Scope() string {
	var keys int64
	for _, n := range v.Nodes {
		keys += n.Keys
	}
	return fmt.Sprintf("%s on %s, %s", plural(keys, "key", "keys"), plural(int64(len(v.Nodes)), "primary", "primaries"),
		v.Started.Format("2006-01-02 15:04 MST"))
}

func repairLine(r audit.Repair) string {
	if r.Action == "shed" && r.Keys == 0 {
		return "removes nothing: it acts above 85% of memory, on cache keys known not to be hot"
	}
	did, would := "removed", "would remove"
	if r.Action == "set-ttl" {
		did, would = "gave a TTL to", "would give a TTL to"
	}
	if r.Preview {
		did = would
	}
	return fmt.Sprintf("%s %s (%s)", did, plural(r.Keys, "key", "keys"), size(r.Bytes))
}

func planLine(p *audit.Plan) string {
	return fmt.Sprintf("%s of %s each, beside %s of other data, need %s to %s with headroom of 1.5 to 2 times.",
		plural(p.Entries, "cache entry", "cache entries"), size(p.EntryBytes), size(p.OtherBytes), size(p.LowBytes), size(p.HighBytes))
}

func memoryLine(n audit.Node) string {
	switch {
	case n.UsedMemory == 0:
		return "unknown"
	case n.MaxMemory == 0:
		return size(n.UsedMemory) + ", no maxmemory"
	}
	return fmt.Sprintf("%s of %s (%.0f%%)", size(n.UsedMemory), size(n.MaxMemory), percent(n.UsedMemory, n.MaxMemory))
}

func hotSource(k audit.HotKey) string {
	if k.Detector == "" {
		return "sample"
	}
	return "ranking " + k.Detector
}

func span(e audit.Expiry) string {
	switch d := time.Duration(e.WithinSeconds) * time.Second; {
	case d == 0:
		return "later"
	case d < time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d <= 24*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	default:
		return fmt.Sprintf("%.0f d", d.Hours()/24)
	}
}

// Between names both ends of a span of Expiries, so that its count does not read as a running total.
func (v view) Between(i int) string {
	switch e := v.Expiries[i]; {
	case i == 0:
		return "within " + span(e)
	case e.WithinSeconds == 0:
		return "after " + span(v.Expiries[i-1])
	default:
		return span(v.Expiries[i-1]) + " to " + span(e)
	}
}

func percent(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

// Scales are the greatest values of the charts, and zero for an empty one.
func (v view) Scales() (s struct{ Prefix, Node, Expiry int64 }) {
	for _, p := range v.Prefixes {
		s.Prefix = max(s.Prefix, p.Bytes)
	}
	for _, n := range v.Nodes {
		s.Node = max(s.Node, n.UsedMemory, n.MaxMemory)
	}
	for _, e := range v.Expiries {
		s.Expiry = max(s.Expiry, e.Keys)
	}
	return s
}
