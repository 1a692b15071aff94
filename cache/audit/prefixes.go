package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	// maxPrefixes bounds those of each owner. SCAN's order is random, so a prefix with
	// many keys is met long before a crowd of rare ones can fill the table.
	maxPrefixes    = 256
	maxPrefixBytes = 160

	otherPrefixes = "(other)"
	noPrefix      = "(no prefix)"
)

// prefix is the sums for the keys that share one.
type prefix struct {
	Prefix
	owner    owner
	name     string
	timeline timeline
}

// prefixes is a table of bounded size.
type prefixes struct {
	table   map[prefixID]*prefix
	byOwner map[owner]int
}

// prefixID keeps owners apart even among the prefixes that the table has no room for.
type prefixID struct {
	owner owner
	text  string
}

func (p *prefixes) add(k *key) *prefix {
	if p.table == nil {
		p.table, p.byOwner = map[prefixID]*prefix{}, map[owner]int{}
	}
	id := prefixID{k.owner, cmp.Or(k.prefix, noPrefix)}
	if p.table[id] == nil && (p.byOwner[k.owner] >= maxPrefixes || len(id.text) > maxPrefixBytes) {
		id.text = otherPrefixes
	}
	sums := p.table[id]
	if sums == nil {
		id = prefixID{owner(strings.Clone(string(id.owner))), strings.Clone(id.text)}
		sums = &prefix{Prefix: Prefix{Name: id.text}, owner: id.owner}
		if id.text == k.prefix {
			sums.Name, sums.name = shown(k.prefix), strings.Clone(k.name)
		}
		p.table[id] = sums
		p.byOwner[id.owner]++
	}
	sums.Keys++
	sums.Bytes += k.bytes()
	return sums
}

// sorted returns the largest first.
func (p *prefixes) sorted() []*prefix {
	return slices.SortedFunc(maps.Values(p.table), func(a, b *prefix) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
}

func (p *prefixes) list() []Prefix {
	var listed []Prefix
	rest := Prefix{Name: otherPrefixes}
	for _, sums := range p.sorted() {
		if len(listed) < maxListed && sums.Name != otherPrefixes {
			listed = append(listed, sums.Prefix)
		} else {
			rest.Keys += sums.Keys
			rest.Bytes += sums.Bytes
		}
	}
	if rest.Keys > 0 {
		listed = append(listed, rest)
	}
	return listed
}
