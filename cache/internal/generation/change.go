package generation

import (
	"context"
	"math"
	"strconv"
	"strings"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/internal/redis/command"
)

// Clear begins a new generation, and publishes the message. It is durable. An urgent one passes a roll call.
func (l *Log) Clear(message string, urgent bool) *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.command("clear", l.channel, message)
	c.Durable, c.Urgent = true, urgent
	return l.start(c)
}

// Record enters the invalidation of keys or tags, and tells every instance. It is durable.
func (l *Log) Record(names []string) *Reading {
	records := encodeRecords(names)
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.command("record", l.channel, records)
	c.Durable = true
	return l.start(c)
}

// Forget begins a new series, after records have been lost. That ends all that has tags or was
// built on the cache's keys, and leaves other entries alone. It is durable, and passes a roll call.
func (l *Log) Forget() *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.command("forget", l.channel)
	c.Durable, c.Urgent = true, true
	return l.start(c)
}

// rechecked is how many of the records that it knows an instance compares with those of a new primary.
const rechecked = 4096

// Vouch begins a new series if a new primary lacks records that this instance has seen.
// Records that no replica had confirmed can vanish with no loss to report. Later ones
// would then take their positions, and mirrors would pass over them as known.
//
// An instance that is in time for the roll call finds the count too low. One that comes
// after others have added records finds that the latest are not those that it knows.
func (l *Log) Vouch(ctx context.Context) error {
	v := l.latest.Load()
	if v == nil {
		return nil
	}
	if _, highest := v.records.known(); highest == 0 {
		return nil
	}
	show := func() error {
		l.mu.Lock()
		c := l.commandWithOverlap(rechecked)
		c.Urgent = true
		reading := l.start(c)
		l.mu.Unlock()
		_, err := reading.Await(ctx)
		return err
	}
	if err := show(); err != nil || !v.records.contradicted.Load() {
		return err
	}
	return show()
}

// Watch notes in the log that entries are built on the cache's keys, and tells every instance.
func (l *Log) Watch() *Reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start(l.command("watch", l.channel))
}

// Heard takes the message of a Record, a Forget or a Watch: "<series> <watched> <count> <records>".
func (l *Log) Heard(text string) {
	series, text, _ := strings.Cut(text, " ")
	watched, text, _ := strings.Cut(text, " ")
	digits, text, _ := strings.Cut(text, " ")
	position, err := strconv.ParseInt(digits, 10, 64)
	hashes := decodeRecords(text)

	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.latest.Load()
	if v != nil && v.series == series && err == nil {
		if watched != strconv.FormatInt(v.watched, 10) {
			l.Doubt()
		}
		v.records.take(hashes, position, false)
		return
	}
	// The doubt comes first, so that nothing is judged by the old view and kept after the news.
	believed := v != nil && l.holds(v.asked)
	l.Doubt()
	if believed {
		l.cache.OutdateAll()
	}
	for _, hash := range hashes {
		outdate(l.cache, hash)
	}
}

// HeardOf takes the series, if any, in which another instance has invalidated a key. If the log
// has been lost and begun again, it is no longer watched, and that instance has recorded nothing.
func (l *Log) HeardOf(series string) {
	if v := l.latest.Load(); series != "" && v != nil && v.watched != 0 && v.series != series && l.holds(v.asked) {
		l.Doubt()
		l.cache.OutdateAll()
	}
}

// Outdate ends the copies in this process that were built on a name of the cache.
func (l *Log) Outdate(name string) { l.cache.Outdate(basis.Hash(name)) }

// OutdateAll is Outdate for every name. Any instance of the cache in this process
// also reads the log again before it vouches for something that was built on it.
func (l *Log) OutdateAll() { l.cache.OutdateAll() }

// changeArg is the index of the change among the script's arguments.
const changeArg = 5

func (l *Log) command(change ...string) command.Command { return l.commandWithOverlap(0, change...) }

// commandWithOverlap also asks for so many of the records that the mirror has already.
func (l *Log) commandWithOverlap(overlap int64, change ...string) command.Command {
	var (
		series         string
		known, highest int64
	)
	if v := l.latest.Load(); v != nil {
		series = v.series
		known, highest = v.records.known()
		known = max(known-overlap, 0)
		if v.records.contradicted.Load() {
			highest = math.MaxInt64 // no count is that high, so the log takes itself to have gone back
		}
	}
	args := [changeArg]string{newName(), strconv.FormatInt(l.seen, 10), series, strconv.FormatInt(highest, 10), strconv.FormatInt(known, 10)}
	return script.Call(l.keys, append(args[:], change...)...)
}

// OnlyRecords reports whether a command is a Record or a Forget, whose loss a Forget makes up for.
func OnlyRecords(c *command.Command) bool {
	return c.Script == script && len(c.Args) > changeArg && c.Args[changeArg] != "clear"
}
