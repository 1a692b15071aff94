package generation

import (
	"errors"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/basis"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/token"
)

// View is the log as one reading found it. Only its records change.
type View struct {
	era             string
	position, floor int64
	watched, count  int64
	series          string
	mark            string
	// ofKeys names the log to groups of keys, as series does to groups of tags. Keys are
	// recorded only while the log is watched, and a failover can undo that for a while.
	ofKeys  string
	asked   moment
	records *records
}

func parseView(reply rueidis.RedisResult, asked moment) (*View, []uint64, error) {
	words, err := reply.AsStrSlice()
	if err != nil {
		return nil, nil, err
	}
	if len(words) != 7 {
		return nil, nil, errors.New("the cache's log has an unknown format")
	}
	position, badPosition := strconv.ParseInt(words[1], 10, 64)
	floor, badFloor := strconv.ParseInt(words[2], 10, 64)
	watched, badWatched := strconv.ParseInt(words[3], 10, 64)
	count, badCount := strconv.ParseInt(words[5], 10, 64)
	v := &View{era: words[0], position: position, floor: floor, watched: watched, series: words[4], count: count, asked: asked}
	v.mark = v.era + "." + strconv.FormatInt(position, 36)
	if watched != 0 {
		v.ofKeys = v.series + "." + strconv.FormatInt(watched, 36)
	}
	return v, decodeRecords(words[6]), errors.Join(badPosition, badFloor, badWatched, badCount)
}

// Series tells these records from those of any other log, or from before a Clear or a loss.
func (v *View) Series() string { return v.series }

// Watched returns since when, by Redis's clock, entries have been built on the cache's keys, or 0.
func (v *View) Watched() int64 { return v.watched }

// Keys completes a group of keys that are about to be read.
func (v *View) Keys(g basis.Group) basis.Group {
	g.Log = v.ofKeys
	g.Position, _ = v.records.known()
	return g
}

// Tags completes the group for the tags of a row that is about to be loaded.
func (v *View) Tags(g basis.Group) basis.Group {
	g.Log = v.series
	g.Position, _ = v.records.known()
	return g
}

// AnswersFor reports whether the group is of this log.
func (v *View) AnswersFor(g *basis.Group) bool {
	return g.Log != "" && (g.Log == v.series || g.Log == v.ofKeys)
}

// Search looks for an invalidation of a group that the view answers for.
func (v *View) Search(g *basis.Group) Finding { return v.records.search(g, g.Log != v.series) }

// Outdated reports whether this process has had news of the whole cache since the view was asked for.
func (v *View) Outdated() bool { return v.records.cache.OutdatedSince(v.asked.news) }

// Mark is what an entry carries whose load began after this reading: "<era>.<position>".
func (v *View) Mark() string { return v.mark }

// Covers reports whether nothing in the log has invalidated what carries the mark.
func (v *View) Covers(mark string) bool {
	if mark == v.mark {
		return true
	}
	era, position := parseMark(mark)
	return era == v.era && position >= v.floor
}

// Behind reports whether the mark seems to come from a later reading than this one.
func (v *View) Behind(mark string) bool {
	era, position := parseMark(mark)
	return era != v.era && position >= v.position
}

func parseMark(mark string) (era string, position int64) {
	era, digits, _ := strings.Cut(mark, ".")
	position, _ = strconv.ParseInt(digits, 36, 64)
	return era, position
}

// Sift takes the result out of an entry of another generation, which makes it a miss.
//
// An entry with no mark is of format v1, and of use only as the witness of a private
// row. It gets the present era, so that such a row does not outlast a Clear.
func (v *View) Sift(e entry.Entry) entry.Entry {
	switch {
	case e.Mark == "":
		e.Era = v.era
	case !v.Covers(e.Mark):
		e.Kind, e.Encoding, e.Body = "", "", ""
	}
	return e
}

// Token returns a lease token that tells others in which generation its load began.
func (v *View) Token() string {
	var room [64]byte
	unique := append(token.Append(room[:0]), '@')
	return string(append(unique, v.mark...))
}

// Outdates reports whether a lease was taken in another generation.
func (v *View) Outdates(token string) bool {
	_, mark, marked := strings.Cut(token, "@")
	return marked && !v.Covers(mark)
}
