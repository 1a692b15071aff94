package main

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const box = `
type Box[V any] struct { Item V; count int }
func (b *Box[V]) Put(item V, more ...V) error { return nil }
`

// list describes a library with a public package p and an internal one.
func list(t *testing.T, public, internal string) []string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"go.mod":                  {Data: []byte("module " + library + "\ngo 1.26")},
		"p/p.go":                  {Data: []byte("package p\n" + public)},
		"internal/inner/inner.go": {Data: []byte("package inner\n" + internal)},
	}))
	packages, err := load(dir)
	require.NoError(t, err)
	return describe(packages)
}

func TestATypeThatMovesBehindAnAliasKeepsItsLines(t *testing.T) {
	want := []string{
		"p.Box type[V any] struct",
		"p.Box.Item field V",
		"p.Box.Put pointer method(V, ...V) error",
		"p.New func() *p.Box[int]",
	}
	assert.Equal(t, want, list(t, box+"func New() *Box[int] { return nil }", ""))
	assert.Equal(t, want, list(t, `import "`+library+`/internal/inner"
		type Box[V any] = inner.Box[V]
		func New() *inner.Box[int] { return nil }`, box))
}

func TestWhatAProgramCanReachIsListed(t *testing.T) {
	assert.Equal(t, []string{
		"p.Limit const untyped int = 3",
		"p.Outer is comparable",
		"p.Outer type struct",
		"p.Outer.N promoted field int",
		"p.Source type interface{Next() p.part}",
		"p.Source.Next method() p.part",
		"p.part is comparable",
		"p.part type struct",
		"p.part.N field int",
	}, list(t, `const Limit = 3
		type part struct{ N int }
		type Outer struct{ part }
		type Source interface{ Next() part }`, ""))
}
