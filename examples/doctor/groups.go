package main

import (
	"slices"

	"github.com/shopcache/shopcache/cache/audit"
)

// group is the findings that share their advice. With the two types below it lets a
// report say each thing once.
type group struct {
	Level, Advice string
	Kind          audit.Kind
	Problems      []problem
	Unlisted      int64
}

type problem struct {
	Text     string
	Subjects []subject
}

type subject struct {
	Name  string
	Nodes []string // left out if there is only one primary
}

// Groups returns the findings, the serious ones first.
func (v view) Groups() []group {
	var groups []group
	for _, f := range v.Findings {
		g := findOrAdd(&groups, group{Level: level(f), Kind: f.Kind, Advice: f.Advice}, func(g group) bool {
			return g.Level == level(f) && g.Kind == f.Kind && g.Advice == f.Advice
		})
		p := findOrAdd(&g.Problems, problem{Text: f.Problem}, func(p problem) bool { return p.Text == f.Problem })
		s := findOrAdd(&p.Subjects, subject{Name: f.Subject}, func(s subject) bool { return s.Name == f.Subject })
		if len(v.Nodes) > 1 && f.Node != "" {
			s.Nodes = append(s.Nodes, f.Node)
		}
	}
	counted := map[audit.Kind]bool{}
	for i, g := range slices.Backward(groups) {
		if !counted[g.Kind] {
			groups[i].Unlisted, counted[g.Kind] = v.Unlisted[g.Kind], true
		}
	}
	return groups
}

func findOrAdd[T any](list *[]T, fresh T, matches func(T) bool) *T {
	at := slices.IndexFunc(*list, matches)
	if at < 0 {
		at, *list = len(*list), append(*list, fresh)
	}
	return &(*list)[at]
}
