package mysql

import (
	"slices"
	"sync"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

const (
	// pendingGroups is how many groups of commits MariaDB can have logged and not yet finished:
	// one waits for a replica, and the next holds the log until then.
	pendingGroups = 2
	// quietFor is what a commit that has left the log gets to begin its wait for a replica.
	quietFor = 20 * time.Millisecond
	// keptEnds is above the commits of the pending groups.
	keptEnds = 1024
)

// horizon finds the last of MariaDB's streamed commits that shows. They show in the order of the log.
//
// The server's snapshot position would say so, but it is false for a while after a new file is
// begun. A checkpoint moves it past a commit that still waits for a replica, and a commit that
// ends late sets its offset in the old file under the name of the new one. So the position counts
// only if the stream has shown a commit to end right there. When it has not, as when the stream
// lags, commits show once enough later groups have finished, or once nobody waits.
type horizon struct {
	mu sync.Mutex
	sightings
}

type sightings struct {
	at    position
	begun engine.Commit   // the latest in the stream
	ends  []engine.Commit // where the latest ended
	shown engine.Commit

	// counted had been streamed before the server said that it had finished so many groups.
	counted engine.Commit
	groups  uint64
	// drained had left the log by drainedAt. Nobody has been seen to wait since.
	drained   engine.Commit
	drainedAt time.Time
}

// restart comes before a stream, which may be another server's.
func (h *horizon) restart() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sightings = sightings{}
}

// pass takes the stream's latest commit and its position, before their change is handed on.
func (h *horizon) pass(begun engine.Commit, at position) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.at.File == at.File && h.at.Offset != at.Offset { // not where the stream began, since a checkpoint may end there
		h.ends = append(h.ends[max(len(h.ends)-keptEnds, 0):], engine.Commit{Series: at.File, Number: uint64(at.Offset)})
	}
	h.begun, h.at = begun, at
}

func (h *horizon) streamed() engine.Commit {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.begun
}

func (h *horizon) last() engine.Commit {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.shown
}

// snapshot takes the server's position and its count of finished groups, which were read after streamed.
// It reports whether the position counts. If so, the commits after it have not finished, though nobody may wait yet.
func (h *horizon) snapshot(streamed, at engine.Commit, groups uint64) (exact bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	enough := groups >= h.groups+pendingGroups
	if enough {
		h.show(h.counted)
	}
	if enough || groups < h.groups || notAfter(h.counted, h.shown) {
		h.counted, h.groups = streamed, groups
	}
	exact = slices.Contains(h.ends, at)
	if exact {
		h.show(at)
	}
	return exact
}

// waiting takes whether anybody waited for a replica when the server was asked. It
// reports whether drain is due.
func (h *horizon) waiting(anybody bool, asked time.Time) (due bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if anybody {
		h.drained = engine.Commit{}
		return false
	}
	if asked.Sub(h.drainedAt) >= quietFor {
		h.show(h.drained)
	}
	return notAfter(h.drained, h.shown)
}

// drain takes a commit that is known to have left the log by now.
func (h *horizon) drain(c engine.Commit, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drained, h.drainedAt = c, now
}

// show needs the mutex.
func (h *horizon) show(c engine.Commit) {
	if notAfter(h.shown, c) {
		h.shown = c
	}
}

// notAfter orders MariaDB's commits. The zero Commit comes first.
func notAfter(a, b engine.Commit) bool {
	if a.Series == b.Series {
		return a.Number <= b.Number
	}
	return gomysql.CompareBinlogFileName(a.Series, b.Series) < 0
}
