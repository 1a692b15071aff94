package released_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/released"
)

func TestAProgramIsBuiltOfTheReleasesPackages(t *testing.T) {
	program, err := os.ReadFile(released.Build(t, "testdata/name"))
	require.NoError(t, err)
	assert.True(t, bytes.Contains(program, []byte("shopcache/internal/lifecycle")), "a package that only the release has")
}
