package mysql

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
)

func TestOnlyPositionsThatTheStreamHasShownAreBelieved(t *testing.T) {
	var c checkpoints
	c.restart(position{File: "bin.2", Offset: 300})
	c.passed(&replication.EventHeader{EventType: replication.XID_EVENT, LogPos: 553}, position{File: "bin.2", Offset: 553})
	assert.True(t, c.ruledOut(place{"bin.2", 553}))
	assert.False(t, c.ruledOut(place{"bin.2", 300}), "what ended there was not read")
	assert.False(t, c.ruledOut(place{"bin.2", 590}), "it has yet to be read")
	assert.False(t, c.ruledOut(place{"bin.3", 553}))

	c.passed(&replication.EventHeader{EventType: replication.MARIADB_BINLOG_CHECKPOINT_EVENT, LogPos: 590}, position{File: "bin.2", Offset: 553})
	c.passed(&replication.EventHeader{EventType: replication.XID_EVENT, LogPos: 800}, position{File: "bin.2", Offset: 800})
	assert.False(t, c.ruledOut(place{"bin.2", 590}))
	assert.True(t, c.ruledOut(place{"bin.2", 800}))
}

func TestAPositionInDoubtCountsOnceCommitsHaveOvertakenIt(t *testing.T) {
	var c checkpoints
	first, second := place{"bin.2", 590}, place{"bin.2", 590 + pastHeader}
	assert.Zero(t, c.overtaken(first))
	assert.Zero(t, c.overtaken(place{"bin.2", 627}), "that may be a second checkpoint")
	assert.Equal(t, first, c.overtaken(second))
	assert.Zero(t, c.overtaken(place{"bin.3", 336}), "a new file is no commit")
	assert.Equal(t, second, c.overtaken(place{"bin.3", pastHeader}))

	c.restart(position{})
	assert.Zero(t, c.overtaken(place{"bin.4", pastHeader}), "the earlier one may be another server's")
}
