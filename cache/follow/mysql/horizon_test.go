package mysql

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/cache/follow/internal/engine"
)

func inFile(file string, offset uint64) engine.Commit {
	return engine.Commit{Series: file, Number: offset}
}

// streaming returns a horizon that has seen a commit from 378 to 553.
func streaming() (*horizon, engine.Commit) {
	h, c := &horizon{}, inFile("bin.2", 378)
	h.pass(engine.Commit{}, position{File: "bin.2", Offset: 336})
	h.pass(c, position{File: "bin.2", Offset: 553})
	return h, c
}

func TestASnapshotPositionCountsOnlyWhereACommitEnded(t *testing.T) {
	h, c := streaming()
	for _, lie := range []engine.Commit{inFile("bin.2", 336), inFile("bin.2", 590), inFile("bin.2", 400), inFile("bin.3", 553)} {
		h.snapshot(c, lie, 7)
		assert.Zero(t, h.last(), lie)
	}
	h.snapshot(c, inFile("bin.2", 553), 7)
	assert.True(t, notAfter(c, h.last()))

	h.restart()
	h.snapshot(engine.Commit{}, inFile("bin.2", 553), 7)
	assert.Zero(t, h.last(), "that may be another server's file")
}

func TestACommitShowsOnceTwoMoreGroupsHaveFinished(t *testing.T) {
	h, first := streaming()
	ahead, second := inFile("bin.9", 1), inFile("bin.2", 600)
	h.snapshot(first, ahead, 7)
	h.snapshot(second, ahead, 8)
	assert.Zero(t, h.last())
	h.snapshot(second, ahead, 9)
	assert.Equal(t, first, h.last())
	h.snapshot(second, ahead, 11)
	assert.Equal(t, second, h.last())
}

func TestACommitShowsOnceItHasLeftTheLogAndNobodyWaits(t *testing.T) {
	h, c := streaming()
	now := time.Now()
	assert.True(t, h.waiting(false, now))
	h.drain(c, now)
	assert.False(t, h.waiting(false, now.Add(quietFor-1)))
	assert.False(t, h.waiting(true, now.Add(quietFor)))
	assert.True(t, h.waiting(false, now.Add(2*quietFor)), "it starts over")
	assert.Zero(t, h.last())

	h.drain(c, now.Add(2*quietFor))
	h.waiting(false, now.Add(3*quietFor))
	assert.Equal(t, c, h.last())
}
