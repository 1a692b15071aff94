package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/rights"
)

const checkRights = "the application's ACL"

// byArguments lists commands by how many arguments make them valid. All others take three.
var byArguments = map[int]string{
	0: "ping time asking info unsubscribe cluster|slots cluster|shards pubsub|numsub",
	1: "get mget del unlink exists touch pttl persist scan subscribe hgetall hvals hlen zcard",
	2: "eval evalsha wait publish set mset pexpire hget hmget hdel lindex rpush zrem zscore zmscore zrank",
	4: "xadd",
}

// trial returns a command whose every argument is the key, which also serves as a channel. It is never run.
func trial(name, key string) []string {
	arguments := 3
	for n, names := range byArguments {
		if slices.Contains(strings.Fields(names), name) {
			arguments = n
		}
	}
	return append(strings.Split(name, "|"), slices.Repeat([]string{key}, arguments)...)
}

// rowOf returns the name of a prefix's row in the least ACL.
func rowOf(p *prefix) string {
	switch {
	case p.owner != ownerGate:
		return string(p.owner)
	case strings.HasSuffix(p.Name, ":l:"):
		return "limiter"
	}
	return "room"
}

// judgeRights asks a primary whether AppUser may do all that the parts in Redis need. The rules
// are tried under each part's own prefix, so an ACL that is narrowed to its Name passes.
func (a *auditor) judgeRights(ctx context.Context, n *node) error {
	parts := a.parts()
	if len(parts) == 0 {
		a.skip(checkRights, "", "Redis has no key of the library yet; start the application first")
	}
	var missing, hindered, forFollowers []string
	for _, p := range parts {
		switch rules, err := a.missingRules(ctx, n, p); {
		case err != nil:
			return err
		case p.owner == ownerFollow, p.owner == ownerBinlog:
			forFollowers = append(forFollowers, rules...)
		case rules != nil:
			missing, hindered = append(missing, rules...), append(hindered, rowOf(p))
		}
	}
	user := shown(a.cfg.AppUser)
	lack := func(problem string, rules []string) Finding {
		return Finding{Kind: MissingRights, Subject: "user " + user, Node: n.Addr, Problem: problem,
			Advice: fmt.Sprintf("On every node, replicas too, run ACL SETUSER %s %s", user, distinct(rules, " "))}
	}
	if missing != nil {
		f := lack(fmt.Sprintf("It lacks rights for %s.", distinct(hindered, ", ")), missing)
		f.Serious = true
		a.risk(f, 0)
	}
	if forFollowers != nil {
		a.findings.add(lack("It lacks rights for a follower. That does no harm if the follower logs in as another user.", forFollowers), 0)
	}
	return nil
}

// parts returns the library's prefixes. An outbox that the ACL refuses has no key to be known by,
// so where there are caches, each name in its table stands for one. An empty table stands for the
// default name, unless Redis has the key of some outbox.
func (a *auditor) parts() []*prefix {
	parts := slices.DeleteFunc(a.prefixes.sorted(), func(p *prefix) bool { return p.name == "" })
	seen, names := a.prefixes.byOwner, a.outboxes
	if !a.hasOutbox || seen[ownerCache] == 0 {
		return parts
	}
	if names == nil && seen[ownerOutbox] == 0 {
		names = []string{"default"}
	}
	for _, name := range names {
		parts = append(parts, &prefix{Prefix: Prefix{Name: "outbox:" + name + ":"}, owner: ownerOutbox})
	}
	return parts
}

func distinct(words []string, separator string) string {
	slices.Sort(words)
	return strings.Join(slices.Compact(words), separator)
}

func (a *auditor) missingRules(ctx context.Context, n *node, p *prefix) (missing []string, err error) {
	own := cmp.Or(rights.Rules[rowOf(p)], rights.Invalidators[rowOf(p)])
	var questions []question
	for rule := range strings.FieldsSeq(rights.Rules[rights.Shared] + " " + own) {
		name, isCommand := strings.CutPrefix(rule, "+")
		switch {
		case !isCommand, name == "client|tracking": // only a client of the application's own making sends that
			continue
		case name == "asking" && a.client.Mode() != rueidis.ClientModeCluster:
			continue
		case (name == "publish" || name == "subscribe") && !strings.Contains(own, "&"):
			continue
		}
		words := append([]string{"ACL", "DRYRUN", a.cfg.AppUser}, trial(name, p.Name+"{0}:audit")...)
		questions = append(questions, question{checkRights, words, func(answer rueidis.RedisResult) {
			switch refusal, _ := answer.ToString(); {
			case refusal == "OK":
			case strings.HasSuffix(refusal, " key"):
				missing = append(missing, "~"+string(p.owner)+":*")
			case strings.HasSuffix(refusal, " channel"):
				missing = append(missing, "&"+string(p.owner)+":*")
			default:
				missing = append(missing, rule)
			}
		}})
	}
	err = a.ask(ctx, n, questions...)
	return missing, err
}
