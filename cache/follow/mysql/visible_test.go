package mysql

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMariaDBProvesNothingWhileTheCommitThatFilledAFileWaits(t *testing.T) {
	s := start(t)
	if s.mariadb.IsMySQL() {
		t.Skip("MySQL's commits show by their GTIDs")
	}
	r := s.subject().Rig(t, "CREATE TABLE $t (v TEXT)", "FLUSH BINARY LOGS", "SET GLOBAL max_binlog_size = 4096")
	d, err := openDatabase("the DSN", s.mariadb.DSN())
	require.NoError(t, err)
	defer d.Close()
	status := func(name string) string {
		values, err := d.variables(t.Context(), "SHOW STATUS LIKE '"+name+"'")
		require.NoError(t, err)
		return values[name]
	}
	proven := func() bool {
		offset, err := strconv.ParseUint(status("binlog_snapshot_position"), 10, 64)
		require.NoError(t, err)
		settled, err := d.provesSettled(t.Context(), status("binlog_snapshot_file"), offset)
		require.NoError(t, err)
		return settled
	}
	r.Await("the flush has had its checkpoint", proven)

	filled, release, committed := status("binlog_snapshot_file"), s.stall(r), make(chan error, 1)
	go func() { committed <- r.Try("INSERT INTO $t VALUES (REPEAT('x', 5000))") }()
	r.Await("the snapshot is in the next file", func() bool { return status("binlog_snapshot_file") != filled })
	assert.False(t, proven())

	release()
	require.NoError(t, <-committed)
	r.Await("a checkpoint comes with no further commit", proven)
}
