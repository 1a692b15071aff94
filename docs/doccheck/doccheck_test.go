package doccheck

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("../..")
	goBlock    = regexp.MustCompile("(?s)```go\n(.*?)```")
	localLink  = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	testName   = regexp.MustCompile("`(Test[A-Z]\\w*)`")
)

// read returns the text of every file with the extension, by path.
func read(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(repository, name)
		files[name] = string(text)
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestSnippetsComeFromCompiledCode(t *testing.T) {
	var all strings.Builder
	for _, source := range read(t, ".go") {
		all.WriteString(squeeze(source))
	}
	for name, page := range read(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(all.String(), squeeze(block[1])) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", name, block[1])
			}
		}
	}
}

func TestLinksLeadToFiles(t *testing.T) {
	for name, page := range read(t, ".md") {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(page, ""), -1) {
			_, err := fs.Stat(repository, path.Join(path.Dir(name), link[1]))
			assert.NoError(t, err, name)
		}
	}
}

func TestNamedTestsExist(t *testing.T) {
	sources := slices.Collect(maps.Values(read(t, ".go")))
	for name, page := range read(t, ".md") {
		for _, test := range testName.FindAllStringSubmatch(page, -1) {
			declares := func(source string) bool { return strings.Contains(source, "func "+test[1]+"(") }
			assert.True(t, slices.ContainsFunc(sources, declares), "%s names %s", name, test[1])
		}
	}
}
