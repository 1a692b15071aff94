package audit

import (
	"slices"
	"time"
)

// Report is what an audit saw. Its size does not grow with the number of keys.
//
// Its text is valid UTF-8 with no control character, and holds no value. A key with
// a space, a quote or anything unprintable stands in double quotes with \x escapes,
// which redis-cli and strconv.Unquote both read. A key is cut after 512 bytes.
type Report struct {
	Started time.Time `json:"started"`
	Sale    Sale      `json:"sale"`
	// Findings has the serious ones first, and up to 20 of each Kind.
	Findings []Finding `json:"findings"`
	// Unlisted counts the findings past those 20.
	Unlisted   map[Kind]int64 `json:"unlisted,omitempty"`
	NotChecked []Skipped      `json:"not_checked,omitempty"`
	// Repairs has an item for each repair that the Config asked for.
	Repairs []Repair `json:"repairs,omitempty"`

	Nodes []Node `json:"nodes"`
	// Backlogs has up to 20 outboxes and consumers of journals, whether or not they are behind,
	// and then the 20 longest lines of waiting rooms.
	Backlogs []Backlog `json:"backlogs,omitempty"`
	// Prefixes has the 20 largest, and then "(other)" for the rest.
	Prefixes []Prefix `json:"prefixes,omitempty"`
	// Expiries counts the keys that have a TTL, in spans from the shortest to the longest.
	Expiries []Expiry `json:"expiries,omitempty"`
	// HotKeys has the ten hottest of the sample, then the ten hottest of the rankings.
	HotKeys []HotKey `json:"hot_keys,omitempty"`
	// Plan is nil without PlannedEntries, or without an entry to measure.
	Plan *Plan `json:"plan,omitempty"`
}

// Serious reports whether a serious finding remains unrepaired.
func (r Report) Serious() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Serious && !f.Repaired })
}

// Kind sorts findings. Later releases may add kinds.
type Kind string

// Kinds of finding about keys.
const (
	BigKey         Kind = "big-key"         // over WarnSize
	HugeCollection Kind = "huge-collection" // over 10,000 members
	NoTTL          Kind = "no-ttl"          // a cache key or a lock that never expires
	ExpireTogether Kind = "expire-together" // 1,000 or more keys of one prefix
	OverLimit      Kind = "over-limit"      // a filter, journal, cart, lock or ranking, by its own limit
)

// Kinds of finding about servers.
const (
	HighMemory     Kind = "high-memory" // above 85%
	Evictions      Kind = "evictions"
	Skew           Kind = "skew" // one primary uses far more memory than the others
	SlowCommand    Kind = "slow-command"
	EvictionPolicy Kind = "eviction-policy"
	NoPersistence  Kind = "no-persistence"
	NoReplica      Kind = "no-replica"
	PlanTooLarge   Kind = "plan-too-large"
	StalledReplica Kind = "stalled-replica"
	WritesRefused  Kind = "writes-refused"  // for lack of a disk or of replicas
	MissingCommand Kind = "missing-command" // INFO or WAIT
	MissingRights  Kind = "missing-rights"  // of AppUser
)

// Kinds of finding about stock, and about the Database.
const (
	LostShards    Kind = "lost-shards"
	NoJournal     Kind = "no-journal"
	JournalBehind Kind = "journal-behind" // it has no consumer, or one that stands still or has over 10,000 events waiting
	DeadLetters   Kind = "dead-letters"
	BooksDiffer   Kind = "books-differ"
	MissingStore  Kind = "missing-store" // the Database has books of a store that Redis lacks
	OutboxBehind  Kind = "outbox-behind" // by over 30 seconds
)

// Kinds of finding about a cache's Regions, and about waiting rooms.
const (
	RegionBehind Kind = "region-behind" // by over 30 seconds, or the instance that owed it invalidations has stopped
	RoomFull     Kind = "room-full"     // its line has reached MaxWaiting
)

// Finding is one thing that is wrong.
type Finding struct {
	Kind     Kind   `json:"kind"`
	Serious  bool   `json:"serious"`            // or else a warning
	Repaired bool   `json:"repaired,omitempty"` // by this audit
	Subject  string `json:"subject"`            // the key, prefix, command or setting
	Node     string `json:"node,omitempty"`     // empty if it concerns them all
	Problem  string `json:"problem"`            // for people; the wording may change
	Advice   string `json:"advice"`
}

// Skipped is a check or a repair that was left out, wholly or for some keys.
type Skipped struct {
	Check  string `json:"check"`
	Node   string `json:"node,omitempty"`
	Reason string `json:"reason"`
}

// Repair is what one repair did, or with Preview would do.
type Repair struct {
	Action   string   `json:"action"` // "set-ttl", "drop-oversized" or "shed"
	Preview  bool     `json:"preview"`
	Keys     int64    `json:"keys"`
	Bytes    int64    `json:"bytes"`              // that those keys took
	Examples []string `json:"examples,omitempty"` // the first ten keys
}

// Node is one primary, before any repair. Its memory is in bytes, and zero where the
// server did not say.
type Node struct {
	Addr       string `json:"addr"`
	Keys       int64  `json:"keys"` // scanned; one that SCAN returns twice counts twice
	UsedMemory int64  `json:"used_memory"`
	MaxMemory  int64  `json:"max_memory"`
}

// Backlog is the events that a consumer has yet to take, the undelivered rows of an outbox,
// or the visitors in a waiting room's line.
type Backlog struct {
	Of      string `json:"of"`
	Waiting int64  `json:"waiting"`
}

// Prefix is the keys of one cache, store or other part of the library, or other keys
// that agree up to their first colon.
type Prefix struct {
	Name  string `json:"name"`
	Keys  int64  `json:"keys"`
	Bytes int64  `json:"bytes"`
}

// Expiry is the keys that expire after the span before it, and within so many
// seconds of the audit's start. The last span has no end, and zero seconds.
type Expiry struct {
	WithinSeconds int64 `json:"within_seconds"`
	Keys          int64 `json:"keys"`
}

// HotKey is a key that is used much. That is no fault in itself.
type HotKey struct {
	// Key is a Redis key if it is from the sample, and otherwise as the Detector got it.
	Key string `json:"key"`
	// Hits is the commands in the sample, or the count when the ranking last changed.
	Hits int64 `json:"hits"`
	// Detector is the Name of the ranking's Detector, or empty for the sample.
	Detector string `json:"detector,omitempty"`
}

// Plan is the memory, in bytes over all primaries, for a number of cache entries.
type Plan struct {
	Entries    int64 `json:"entries"`
	EntryBytes int64 `json:"entry_bytes"` // the mean of those in Redis now
	OtherBytes int64 `json:"other_bytes"` // in use now by everything else
	LowBytes   int64 `json:"low_bytes"`   // 1.5 times the sum
	HighBytes  int64 `json:"high_bytes"`  // twice the sum
}
