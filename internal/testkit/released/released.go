// Package released builds programs against the last release, so that tests can run
// old instances beside new ones, and open what the release really wrote.
package released

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// commit is the release that wrote format v1.
const commit = "db17263"

// Build compiles the main package in dir, usually beneath testdata, against the release,
// and returns the program's path. It can import what the test's module had in the release.
// Without the repository's history the test is skipped, or fails when CI=true.
func Build(tb testing.TB, dir string) string {
	tb.Helper()
	top, _ := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	archive, err := exec.Command("git", "-C", string(bytes.TrimSpace(top)), "archive", "--format=zip", "-0", commit).Output()
	if err != nil && os.Getenv("CI") != "true" {
		tb.Skipf("git does not have the release %s: %v", commit, err)
	}
	require.NoError(tb, err, "git does not have the release %s", commit)

	sources, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	require.NotEmpty(tb, sources, "%s has no Go files", dir)
	program := filepath.Join(tb.TempDir(), "program.exe")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program)
	for _, source := range sources {
		source, err := filepath.Abs(source)
		require.NoError(tb, err)
		build.Args = append(build.Args, source)
	}
	build.Dir, build.Env = filepath.Join(unpack(tb, archive), module(tb)), append(os.Environ(), "GOWORK=off")
	output, err := build.CombinedOutput()
	require.NoError(tb, err, "%s", output)
	return program
}

// module returns the folder of the test's module, from the top of the repository.
func module(tb testing.TB) string {
	file, err := exec.Command("go", "env", "GOMOD").Output()
	require.NoError(tb, err)
	folder, err := exec.Command("git", "-C", filepath.Dir(string(file)), "rev-parse", "--show-prefix").Output()
	require.NoError(tb, err)
	return string(bytes.TrimSpace(folder))
}

// unpack keeps the release in one folder, since Go's build cache goes by the path.
func unpack(tb testing.TB, archive []byte) string {
	caches, err := os.UserCacheDir()
	require.NoError(tb, err)
	root := filepath.Join(caches, "shopcache-"+commit)
	if _, err := os.Stat(root); err == nil {
		return root
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(tb, err)
	draft := root + "-" + rand.Text()
	defer func() { _ = os.RemoveAll(draft) }()
	require.NoError(tb, os.CopyFS(draft, files))
	_ = os.Rename(draft, root) // another package's test may have been first
	return root
}
