package restore

import (
	"strings"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// journalWriter packs events into journal entries, as record.Unpack reads them. The
// events of one entry share their time, and their positions follow each other.
type journalWriter struct {
	writer *writer
	key    string
	events int64 // that the journal has had, up to the last flush

	first, at int64 // of the entry that is being filled
	lines     []string
}

// add takes events in the order of their positions. A line is "<subject> <word> ...".
func (j *journalWriter) add(position, at int64, line string) {
	if position != j.first+int64(len(j.lines)) || at != j.at || len(j.lines) >= shard.BatchWeight {
		j.flush()
		j.first, j.at = position, at
	}
	j.lines = append(j.lines, line)
}

func (j *journalWriter) flush() {
	if len(j.lines) == 0 {
		return
	}
	j.events += int64(len(j.lines))
	entry := record.Digits(j.events) + " " + record.Digits(j.at) + "\n" + strings.Join(j.lines, "\n") + "\n"
	j.writer.add("XADD", j.key, record.Digits(j.first)+"-0", record.FormatVersion, entry)
	j.lines = nil
}

// lineOf returns an event's record without the store, the shard, the position and the time.
func lineOf(e *record.Entry) string {
	words := record.Fields{Rest: e.Record}
	words.Identity()
	for range 3 {
		words.Int()
	}
	return words.Rest
}
