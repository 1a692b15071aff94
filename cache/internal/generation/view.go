package generation

import (
	"errors"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/internal/token"
)

// View is the log as one reading found it. It does not change.
type View struct {
	era             string
	position, floor int64
	mark            string
	asked           moment
}

func parseView(reply rueidis.RedisResult, asked moment) (*View, error) {
	words, err := reply.AsStrSlice()
	if err != nil {
		return nil, err
	}
	if len(words) != 3 {
		return nil, errors.New("the cache's log has an unknown format")
	}
	position, badPosition := strconv.ParseInt(words[1], 10, 64)
	floor, badFloor := strconv.ParseInt(words[2], 10, 64)
	mark := words[0] + "." + strconv.FormatInt(position, 36)
	return &View{era: words[0], position: position, floor: floor, mark: mark, asked: asked}, errors.Join(badPosition, badFloor)
}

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
