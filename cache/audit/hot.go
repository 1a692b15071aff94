package audit

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/rueidis"
)

const (
	hottest     = 10
	rankingSize = 1000
	maxRankings = 256
)

// hotKeys is what the sample and the rankings say.
type hotKeys struct {
	sampled, ranked []HotKey
	// spared has the hashes of sampled Redis keys, and of ranked keys as they follow a
	// cache's prefix. A Detector's Name need not be its Loader's, so these count in every cache.
	spared     map[uint64]bool
	met, read  int // rankings
	incomplete bool
}

func (h *hotKeys) spare(text string) {
	if h.spared == nil {
		h.spared = map[uint64]bool{}
	}
	h.spared[xxhash.Sum64String(text)] = true
}

func (h *hotKeys) spares(k *key) bool {
	return h.spared[xxhash.Sum64String(k.id)] || h.spared[xxhash.Sum64String(k.id[len(k.prefix):])]
}

func withHottest(list []HotKey, k HotKey) []HotKey {
	at, again := slices.BinarySearchFunc(list, k, func(a, b HotKey) int {
		return cmp.Or(cmp.Compare(b.Hits, a.Hits), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Detector, b.Detector))
	})
	if !again {
		list = slices.Insert(list, at, k)
	}
	return list[:min(len(list), hottest)]
}

func (a *auditor) sample(ctx context.Context) {
	if a.cfg.Sample == nil {
		return
	}
	entries, err := a.cfg.Sample(ctx)
	if err != nil {
		a.skip("sample of hot keys", "", reasonOf(err))
		a.hot.incomplete = true
		return
	}
	for _, e := range entries {
		a.hot.sampled = withHottest(a.hot.sampled, HotKey{Key: shown(e.Key), Hits: e.Count})
		a.hot.spare(e.Key)
	}
}

// rankingQuestions reads a ranking by itself. A hotkey.Detector could, but it joins the
// fleet, and would write to the ranking with settings that are not the fleet's.
func (a *auditor) rankingQuestions(ranking *key) []question {
	a.hot.met++
	if a.hot.met > maxRankings {
		a.skip("rankings", "", "there are more than "+strconv.Itoa(maxRankings))
		return nil
	}
	wanted := hottest
	if a.cfg.Shed {
		wanted = rankingSize
	}
	words := []string{"ZREVRANGE", ranking.id, "0", strconv.Itoa(wanted - 1), "WITHSCORES"}
	return []question{{"rankings", words, func(answer rueidis.RedisResult) {
		scores, err := answer.AsZScores()
		if err != nil {
			return
		}
		a.hot.read++
		for _, s := range scores {
			a.hot.spare(entryEscaper.Replace(s.Member))
			if s.Score >= 1 {
				a.hot.ranked = withHottest(a.hot.ranked, HotKey{shown(s.Member), int64(min(s.Score, 1<<53)), strings.Clone(ranking.name)})
			}
		}
	}}}
}

// knowsHotKeys reports whether every source of them has been read.
func (a *auditor) knowsHotKeys() bool {
	return !a.hot.incomplete && a.hot.read == a.hot.met && !slices.ContainsFunc(a.nodes, func(n *node) bool { return !n.scanned })
}
