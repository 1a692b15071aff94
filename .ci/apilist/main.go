// Apilist prints the public API of the modules in the given folders, as sorted
// lines: one for each exported name, field and method.
//
// The lines show what a program can depend on. So they leave out the names of
// parameters, and an internal type goes by the name of its public alias.
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	for _, module := range os.Args[1:] {
		packages, err := load(module)
		if err != nil {
			log.Fatalf("apilist: %s: %v", module, err)
		}
		for _, line := range describe(packages) {
			fmt.Println(line)
		}
	}
}

// load returns the packages that other modules can import, from the compiler's export data.
func load(module string) ([]*types.Package, error) {
	const format = "{{.ImportPath}}\t{{.Export}}\t{{and (not .DepOnly) (ne .Name \"main\")}}"
	list := exec.Command("go", "-C", module, "list", "-export", "-deps", "-f", format, "./...")
	list.Stderr = os.Stderr
	listing, err := list.Output()
	if err != nil {
		return nil, err
	}
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(string(listing)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		exports[fields[0]] = fields[1]
		if fields[1] != "" && fields[2] == "true" && !isInternal(fields[0]) {
			public = append(public, fields[0])
		}
	}
	slices.Sort(public)

	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	packages := make([]*types.Package, len(public))
	for i, path := range public {
		if packages[i], err = imports.Import(path); err != nil {
			return nil, err
		}
	}
	return packages, nil
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }
