package audit

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/settings"
)

const day = 24 * time.Hour

// expirySpans are the ends of the Report's spans.
var expirySpans = [...]time.Duration{
	time.Minute, 5 * time.Minute, 10 * time.Minute, 20 * time.Minute, 30 * time.Minute, 45 * time.Minute,
	time.Hour, 2 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 7 * day, 30 * day, 0,
}

const (
	// growth is how much later each bucket of a timeline ends than the one before. The
	// default jitter thus spreads a batch over at least ten buckets, whatever its TTL.
	growth = 1.01
	// A spike is two adjacent buckets with spikeSize keys, and with more than the
	// neighbours on both sides have together.
	spikeSize, neighbours = 1000, 10

	samplesPerBucket, maxSamples = 32, 16_384
)

// timeline counts one prefix's keys by when they expire, in at most 2,000 buckets.
type timeline map[int]bucket

type bucket struct {
	keys    int64
	samples []sampledKey // a few cache entries, once the bucket could be part of a spike
}

type sampledKey struct {
	id   string
	node *node
}

// noteExpiry counts a key whose TTL was read so long after the start.
func (a *auditor) noteExpiry(n *node, k *key, p *prefix, elapsed time.Duration) {
	if k.ttl < 0 {
		return
	}
	due := elapsed + time.Duration(min(k.ttl, settings.MaxDuration.Milliseconds()))*time.Millisecond
	a.expiries[slices.IndexFunc(expirySpans[:], func(end time.Duration) bool { return due <= end || end == 0 })]++
	if k.structure() { // nothing is reloaded when a cart or a request ID expires
		return
	}
	if p.timeline == nil {
		p.timeline = timeline{}
	}
	at := int(math.Log(max(due.Seconds(), 1)) / math.Log(growth))
	b := p.timeline[at]
	b.keys++
	if k.owner == ownerCache && b.keys > spikeSize/2-samplesPerBucket && b.keys <= spikeSize/2 &&
		a.samples < maxSamples && len(k.id) <= maxShownBytes {
		b.samples = append(b.samples, sampledKey{k.id, n})
		a.samples++
	}
	p.timeline[at] = b
}

func dueOf(bucket int) time.Duration {
	return time.Duration(math.Pow(growth, float64(bucket)+0.5) * float64(time.Second))
}

// spikes returns the fuller bucket of each spike, and the spike's size.
func (t timeline) spikes() map[int]int64 {
	found := map[int]int64{}
	for at, b := range t {
		before, after := t[at-1].keys, t[at+1].keys
		spike := b.keys + max(before, after)
		if spike < spikeSize || b.keys <= before || b.keys < after {
			continue
		}
		var around int64
		for i := at - neighbours; i <= at+neighbours; i++ {
			around += t[i].keys
		}
		if spike > around-spike {
			found[at] = spike
		}
	}
	return found
}

// judgeExpiries reports the largest spike of each prefix that is still to come.
func (a *auditor) judgeExpiries(ctx context.Context) {
	for _, p := range a.prefixes.sorted() {
		spikes := p.timeline.spikes()
		for _, at := range slices.SortedFunc(maps.Keys(spikes), func(x, y int) int { return int(spikes[y] - spikes[x]) }) {
			left := dueOf(at) - time.Since(a.report.Started)
			if left < 2*time.Second || a.jittered(ctx, p.timeline[at].samples) {
				continue
			}
			advice := "Add a random ±10% to their TTLs."
			if p.owner == ownerCache {
				advice = "Leave the Loader's Jitter on, or the source gets all their loads at once."
			}
			a.findings.add(Finding{Kind: ExpireTogether, Subject: p.Name, Advice: advice,
				Problem: fmt.Sprintf("%s of its keys expire together, in about %s.", count(spikes[at]), roughly(left)),
			}, spikes[at])
			break
		}
	}
}

// jittered reports whether entries that leave Redis together go stale at different
// times. A long StaleIfError adds the same to each TTL, which dwarfs the jitter in it.
func (a *auditor) jittered(ctx context.Context, samples []sampledKey) bool {
	var times []int64
	for _, w := range samples {
		if w.node.failure != nil {
			continue
		}
		w.node.failure = a.ask(ctx, w.node, question{"jitter", []string{"GETRANGE", w.id, "0", "127"}, func(answer rueidis.RedisResult) {
			start, _ := answer.ToString()
			if fields := strings.SplitN(start, " ", 7); len(fields) == 7 && fields[0] == "v1" {
				if freshUntil, err := strconv.ParseUint(fields[5], 10, 48); err == nil {
					times = append(times, int64(freshUntil))
				}
			}
		}})
	}
	if len(times) == 0 {
		return false
	}
	first, last := slices.Min(times), slices.Max(times)
	return last-first > (last-a.report.Started.UnixMilli())/50
}
