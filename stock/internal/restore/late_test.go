package restore

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/stock/internal/record"
	"github.com/shopcache/shopcache/stock/internal/shard"
)

// lateLines are events by a short name. One that ends an order has it forgotten at time 100.
var lateLines = map[string]string{
	"held":        "ada:1 held + = - H 1 900 0 + cake:2 -",
	"extended":    "ada:1 extended + = - H 1 950 0 + cake:2 -",
	"pinned":      "ada:1 pinned - - - H 1 900 0 + cake:2 - pin=open",
	"amended":     "ada:1 amended + cake:2 more H 2 900 0 + cake:5 -",
	"confirmed":   "ada:1 confirmed + = - S 1 900 100 + cake:2 -",
	"confirmed5":  "ada:1 confirmed + = - S 2 900 100 + cake:5 -",
	"cancelled":   "ada:1 cancelled + = - C 1 900 100 + cake:2 -",
	"expired":     "ada:1 expired + = - X 1 900 100 + cake:2 -",
	"retaken":     "ada:1 sold + = - S 1 900 100 + cake:2 -",
	"sold":        "ada:1 sold + = - D 1 0 100 + cake:2 -",
	"barred":      "ada:1 cancelled - - - C 1 0 100 - - -",
	"undone":      "ada:1 undone + = - C 1 0 100 + cake:2 -",
	"undone1":     "ada:1 undone + cake:1 - C 1 0 100 + cake:2 cake:1",
	"returnA":     "ada:1 restocked + cake:1 a D 1 0 100 + cake:2 cake:1",
	"returnB":     "ada:1 restocked + cake:1 b D 1 0 100 + cake:2 cake:1",
	"returnRest":  "ada:1 restocked + cake:1 b D 1 0 100 + cake:2 cake:2",
	"returnAll":   "ada:1 returned + cake:2 c D 1 0 100 + cake:2 cake:2",
	"created":     "cake created 9 1 1 open 2 0 0 0 0 9:2:0:0:0",
	"recreated":   "cake created 9 2 1 open 2 0 0 0 0 9:2:0:0:0",
	"deleted":     "cake deleted 9 0 0",
	"deleted12":   "cake deleted 12 0 0",
	"deletedCopy": "cake deleted 0 0 2",
	"adjusted":    "cake adjusted 3 more",
	"sent":        "cake sent 3 m xyz:other",
	"delivered":   "cake delivered 3 m xyz:other",
	"received":    "cake received 3 m xyz:other",
}

// In a story, an event that the database lacks has "?" before it, or "!" if it must be left
// out. "later" lets Retention pass. Beside each story stand the words of the new events that follow it.
func TestWhichLateEventsAreWithdrawn(t *testing.T) {
	for story, wantAgain := range map[string]string{
		"held !expired expired":                   "",
		"held !expired ?expired":                  "",
		"held !cancelled confirmed":               "",
		"held !confirmed confirmed":               "",
		"held !confirmed cancelled":               "",
		"held !confirmed expired":                 "sold",
		"held !confirmed extended":                "confirmed",
		"held !confirmed expired retaken":         "",
		"held !confirmed !returnAll expired":      "sold returned",
		"held !confirmed !returnA confirmed":      "restocked",
		"held !confirmed !returnA cancelled":      "",
		"?held ?extended !confirmed ?expired":     "sold",
		"held !amended expired":                   "",
		"held !amended !confirmed5 expired":       "sold",
		"!held !confirmed retaken":                "",
		"!held !expired held":                     "",
		"held !cancelled extended":                "cancelled",
		"held !cancelled pinned":                  "",
		"sold !returnA !undone1 returnA":          "undone",
		"sold !returnA !undone1 returnB":          "restocked undone",
		"!sold !undone sold":                      "",
		"!sold sold":                              "",
		"!sold barred":                            "",
		"sold !undone undone":                     "",
		"sold !returnA returnA":                   "",
		"sold !returnA returnB":                   "restocked",
		"sold !returnA returnAll":                 "",
		"sold !returnA undone":                    "",
		"!created created":                        "",
		"!created !adjusted recreated adjusted":   "",
		"created !deleted deleted":                "",
		"created !sent !delivered sent delivered": "",
		"created !received received":              "",

		"?held ?extended ?amended ?confirmed5":              "",
		"?held ?expired ?retaken ?returnA ?returnRest":      "",
		"?sold ?returnA ?undone1":                           "",
		"?held ?undone":                                     "",
		"?sold later ?sold":                                 "",
		"?sold later ?barred":                               "",
		"?created ?adjusted later ?adjusted":                "",
		"?created ?adjusted ?deleted12 ?recreated adjusted": "",
		"?sold ?deletedCopy later ?sold ?deletedCopy":       "",
		"?created ?sent ?delivered ?received":               "",
	} {
		t.Run(story, func(t *testing.T) {
			h, marked := playStory(t, strings.Fields(story))
			assert.Equal(t, marked, slices.Sorted(maps.Keys(h.late.withdrawn)))
			assert.Equal(t, marked, h.leftOut)
			var again []string
			for _, line := range h.sales {
				again = append(again, strings.Fields(line)[1])
			}
			assert.Equal(t, wantAgain, strings.Join(again, " "))
		})
	}
}

// A restore that fails keeps its shard closed, so none may, whatever is missing or comes twice.
func TestEveryStoryIsPlayedAndNothingBookedIsWithdrawn(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), slices.Sorted(maps.Keys(lateLines))
	for range 5000 {
		story := make([]string, 2+random.IntN(7))
		for i := range story {
			story[i] = []string{"", "?", "?"}[random.IntN(3)] + names[random.IntN(len(names))]
		}
		h, _ := playStory(t, story)
		for position := range h.late.withdrawn {
			require.Contains(t, story[position-firstPosition], "?", story)
		}
	}
}

const firstPosition = 10

// playStory also returns the positions that have a "!".
func playStory(t *testing.T, story []string) (h *history, marked []int64) {
	t.Helper()
	var booked, kept []record.Entry
	at := 1
	for i, word := range story {
		if word == "later" {
			at = 100
			continue
		}
		name := strings.TrimLeft(word, "?!")
		e, err := record.ParseEntry(fmt.Sprintf("v1 abc 1 1 0 %d %d %s", firstPosition+i, at, lateLines[name]))
		require.NoError(t, err)
		if name == word {
			booked = append(booked, e)
		}
		e.Kept = true // as if some other consumer lacked them all
		kept = append(kept, e)
		if word[0] == '!' {
			marked = append(marked, e.Position)
		}
	}

	set := &shard.Set{Identity: record.Identity{ID: "abc", Shards: 1, Journal: true}}
	home := &shard.Shard{Set: set, Config: &shard.Config{Retention: 99 * time.Millisecond}}
	set.All = []*shard.Shard{home}
	histories, err := readHistories(set, nil, merge([]entries{listOf(booked), listOf(kept)}), set.All, 0)
	require.NoError(t, err, story)
	require.NoError(t, histories[home].playOwed(home, 1), story)
	return histories[home], marked
}

func listOf(events []record.Entry) entries {
	return func(yield func(record.Entry, error) bool) {
		for _, e := range events {
			if !yield(e, nil) {
				return
			}
		}
	}
}
