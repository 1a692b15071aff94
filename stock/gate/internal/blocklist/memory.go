package blocklist

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
)

var errUnreadable = errors.New("the blocklist in Redis is damaged")

// record is the last word on one caller, as list.lua describes it.
type record struct{ stamp, ends, kept int64 }

func parseRecord(text string) (caller string, r record, err error) {
	fields := strings.Split(text, " ")
	if len(fields) != 4 {
		return "", record{}, errUnreadable
	}
	for i, number := range []*int64{&r.stamp, &r.ends, &r.kept} {
		if *number, err = strconv.ParseInt(fields[i+1], 10, 64); err != nil {
			return "", record{}, errUnreadable
		}
	}
	return strings.Clone(fields[0]), r, nil
}

func (r record) text(caller string) string {
	return fmt.Sprintf("%s %d %d %d", caller, r.stamp, r.ends, r.kept)
}

// memory is an instance's copy of the list. Only a later record or the passing of time
// ends a block here, so a Redis that has forgotten one frees nobody.
type memory struct {
	mu      sync.RWMutex
	records map[string]record
}

// merge takes a record, in any order and any number of times.
func (m *memory) merge(text string) (caller string, stamp int64, err error) {
	caller, r, err := parseRecord(text)
	if err != nil {
		return "", 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.stamp > m.records[caller].stamp {
		m.records[caller] = r
	}
	return caller, r.stamp, nil
}

func (m *memory) find(caller string) record {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.records[caller]
}

// laterThan returns the records that a list with these stamps lacks.
func (m *memory) laterThan(stamps map[string]int64) (texts []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for caller, r := range m.records {
		if r.stamp > stamps[caller] {
			texts = append(texts, r.text(caller))
		}
	}
	return texts
}

func (m *memory) blocked(now int64) (callers int64) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, r := range m.records {
		if r.ends > now {
			callers++
		}
	}
	return callers
}

func (m *memory) sweep(now int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.records, func(_ string, r record) bool { return r.kept <= now })
}
