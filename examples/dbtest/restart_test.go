package dbtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/mariadbtest"
)

func TestRowsSurviveARestart(t *testing.T) {
	server := mariadbtest.Start(t)
	_, err := server.DB(t).Exec("CREATE TABLE kept AS SELECT 7 AS n")
	require.NoError(t, err)

	server.Stop()
	require.Error(t, server.DB(t).Ping())

	server.Restart(t)
	var n int
	require.NoError(t, server.DB(t).QueryRow("SELECT n FROM kept").Scan(&n))
	assert.Equal(t, 7, n)
}
