package basis

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	// MaxNames and maxBytes bound the names in a basis. Past either, its largest group stands for a whole cache.
	MaxNames = 4096
	maxBytes = 64 << 10
	// maxGroups leaves room for the keys and the tags of 64 caches.
	maxGroups = 128
)

// Builder gathers a basis within the limits. Its zero value is empty. It is safe for concurrent use.
type Builder struct {
	mu           sync.Mutex
	parts        []*part
	names, bytes int
	overflown    bool
}

type part struct {
	Group
	names map[string]struct{} // nil once it stands for the whole cache
	bytes int
}

// Add takes in the groups.
func (b *Builder) Add(groups ...Group) {
	if len(groups) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, g := range groups {
		p := b.partFor(g)
		if p == nil {
			b.overflown = true
			return
		}
		p.Position = min(p.Position, g.Position)
		if len(g.Names) == 0 {
			b.widen(p)
		}
		for _, name := range g.Names {
			b.addName(p, name)
		}
	}
}

// partFor returns nil if there is no room for another group.
func (b *Builder) partFor(g Group) *part {
	for _, p := range b.parts {
		if p.Cache == g.Cache && p.Log == g.Log {
			return p
		}
	}
	if len(b.parts) == maxGroups {
		return nil
	}
	// The strings are copied, since they may lie in the text of a large entry.
	p := &part{Group: Group{Cache: strings.Clone(g.Cache), Log: strings.Clone(g.Log), Position: g.Position}, names: map[string]struct{}{}}
	b.parts = append(b.parts, p)
	return p
}

func (b *Builder) addName(p *part, name string) {
	if _, known := p.names[name]; known || p.names == nil {
		return
	}
	p.names[strings.Clone(name)] = struct{}{}
	p.bytes += len(name)
	b.names++
	b.bytes += len(name)
	if b.names > MaxNames {
		b.widen(slices.MaxFunc(b.parts, func(x, y *part) int { return len(x.names) - len(y.names) }))
	}
	for b.bytes > maxBytes {
		b.widen(slices.MaxFunc(b.parts, func(x, y *part) int { return x.bytes - y.bytes }))
	}
}

func (b *Builder) widen(p *part) {
	b.names -= len(p.names)
	b.bytes -= p.bytes
	p.names, p.bytes = nil, 0
}

// Basis returns what has been gathered.
func (b *Builder) Basis() Basis {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.overflown {
		return Unbounded
	}
	var built Basis
	for _, p := range b.parts {
		g := p.Group
		g.Names = slices.Sorted(maps.Keys(p.names))
		built = append(built, g)
	}
	return built
}

// With returns the basis and a row's own tags, which have the limits to themselves.
func (b Basis) With(tags Group) Basis {
	var own Builder
	own.Add(tags)
	return slices.Concat(b, own.Basis())
}
