package mysql

import (
	"sync"

	"github.com/go-mysql-org/go-mysql/replication"
)

// place is an offset in a file of the log.
type place struct {
	file   string
	offset uint64
}

// checkpoints tells which of MariaDB's snapshot positions can be believed.
//
// A commit moves that position once it shows. But so does a checkpoint, which the server writes
// some time after it has begun a file, also right behind a commit that is waiting for a replica.
// The position then claims that commit until the wait is over. Only the stream shows where the
// checkpoints are.
type checkpoints struct {
	mu sync.Mutex
	// The stream has shown that no checkpoint ends after from, and up to the offset to.
	from place
	to   uint64
	// earlier is a snapshot position that could not be believed when it was read.
	earlier place
}

// restart comes before a stream, which may be another server's.
func (c *checkpoints) restart(at position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.from, c.to, c.earlier = place{at.File, uint64(at.Offset)}, 0, place{}
}

// passed takes an event that has brought the stream to at.
func (c *checkpoints) passed(event *replication.EventHeader, at position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at.File != c.from.file {
		c.from = place{file: at.File}
	}
	if event.EventType == replication.MARIADB_BINLOG_CHECKPOINT_EVENT {
		c.from.offset = uint64(event.LogPos)
	}
	c.to = uint64(at.Offset)
}

// ruledOut reports whether no checkpoint can have set a snapshot position.
func (c *checkpoints) ruledOut(snapshot place) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return snapshot.file == c.from.file && c.from.offset < snapshot.offset && snapshot.offset <= c.to
}

// overtaken takes a snapshot position that is in doubt. It returns an earlier one if commits
// have shown since that was read, and otherwise the zero place. So a stream that lags behind
// a server on which somebody always waits for a replica still gets on.
func (c *checkpoints) overtaken(snapshot place) place {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier, needed := c.earlier, uint64(pastHeader)
	if earlier.file == snapshot.file {
		needed += earlier.offset
	}
	if earlier.file != "" && snapshot.offset < needed {
		return place{}
	}
	c.earlier = snapshot
	return earlier
}
