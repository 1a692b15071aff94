package main

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/shopcache/shopcache/internal/testkit/faultproxy"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// An injector causes a fault and ends it.
var injectors = map[string]func(*strike) error{
	"lagging-replica": killWithLaggingReplica,
	"cut-off-replica": killWithCutOffReplica,
	"kill-witness":    killWitness,
	"demote":          demote,
	"old-snapshot":    restartFromSnapshot,
	"evict":           evict,
	"restart":         restart,
	"wipe":            wipe,
	"silent-link":     silenceLink,
	"lost-replies":    loseReplies,
	"script-flush":    flushScripts,
	"move-slot":       moveSlots,
	"out-of-memory":   fillMemory,
	"kill-app":        killApp,
	"pause-app":       pauseApp,
}

// processFaults leave the servers alone, and so can join any other fault.
var processFaults = []string{"silent-link", "lost-replies", "kill-app", "pause-app"}

const (
	// outage outlasts every lease, and the time in which a silent link must be noticed.
	outage = 4 * time.Second
	// The milliseconds after which a node that does not answer is taken for dead.
	soon, never = "1000", "600000"
)

// silenceLink cuts one process off, from one primary or from everything.
func silenceLink(s *strike) error {
	p := s.proc(s.victim)
	links := []*faultproxy.Proxy{p.links[s.target.primary.Addr()]}
	s.Procs, s.Away = []int{p.number}, p.number
	if s.random.IntN(2) == 0 {
		links, s.Slots = nil, allSlots
		for _, link := range p.links {
			links = append(links, link)
		}
	}
	for _, link := range links {
		link.Silence()
		defer link.Restore()
	}
	time.Sleep(outage)
	return nil
}

// loseReplies works in bursts, since only a connection that is open can lose one.
func loseReplies(s *strike) error {
	for range 24 {
		link := s.proc(s.random.IntN(processes)).links[s.target.primary.Addr()]
		link.LoseReplies()
		time.Sleep(time.Duration(1+s.random.IntN(60)) * time.Millisecond)
		link.Restore()
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

func flushScripts(s *strike) error {
	s.Slots = nil // it excuses nothing
	for range 10 {
		if err := onEach(s.redis.Nodes, "SCRIPT", "FLUSH"); err != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

func fillMemory(s *strike) error {
	if _, err := s.target.primary.Do("CONFIG", "SET", "maxmemory", "1"); err != nil {
		return err
	}
	time.Sleep(outage / 2)
	_, err := s.target.primary.Do("CONFIG", "SET", "maxmemory", "0")
	return err
}

// evict makes Redis drop every key that has a TTL, again and again, and take writes in between.
func evict(s *strike) error {
	set := func(policy, limit string) error {
		_, err := s.target.primary.Do("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", limit)
		return err
	}
	for range 8 {
		if err := set("volatile-lru", "1"); err != nil {
			return err
		}
		time.Sleep(30 * time.Millisecond)
		if err := set("volatile-lru", "1gb"); err != nil {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
	return set("noeviction", "0")
}

// moveSlots moves one slot of each package, a few keys at a time, to the next primary.
func moveSlots(s *strike) error {
	s.Slots = nil
	slots := []uint16{
		cacheSlot(cacheKeys()[s.random.IntN(4)]), bloomSlot, lockSlot(lockKeys[s.random.IntN(len(lockKeys))]), hotkeySlot,
		buyerSlot(buyer(s.random)), cartSlot(strconv.Itoa(s.random.Int())),
	}
	for _, slot := range slots {
		pairs, err := s.settledPairs()
		if err != nil {
			return err
		}
		from := slices.IndexFunc(pairs, func(p pair) bool { return p.slots.has(slot) })
		s.Slots = append(s.Slots, slotRange{First: slot, Last: slot})
		if err := moveSlot(strconv.Itoa(int(slot)), pairs[from], pairs[(from+1)%len(pairs)]); err != nil {
			return err
		}
	}
	return nil
}

func moveSlot(slot string, from, to pair) error {
	fromID, fromErr := from.primary.Text("CLUSTER", "MYID")
	toID, toErr := to.primary.Text("CLUSTER", "MYID")
	_, importErr := to.primary.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
	_, migrateErr := from.primary.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	if err := errors.Join(fromErr, toErr, importErr, migrateErr); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(to.primary.Addr())
	for batch := 1; ; batch *= 2 {
		time.Sleep(40 * time.Millisecond)
		reply, err := from.primary.Do("CLUSTER", "GETKEYSINSLOT", slot, strconv.Itoa(batch))
		if err != nil {
			return err
		}
		keys, err := reply.AsStrSlice()
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			return onEach([]*redistest.Node{to.primary, from.primary}, "CLUSTER", "SETSLOT", slot, "NODE", toID)
		}
		if _, err := from.primary.Do(append([]string{"MIGRATE", host, port, "", "0", "30000", "KEYS"}, keys...)...); err != nil {
			return err
		}
	}
}

func killApp(s *strike) error {
	p := s.proc(s.victim)
	s.Procs, s.Died, s.Slots = []int{p.number}, p.number, allSlots
	p.kill()
	time.Sleep(outage / 2)
	return s.replace(s.victim)
}

func pauseApp(s *strike) error {
	p := s.proc(s.victim)
	s.Procs, s.Away, s.Slots = []int{p.number}, p.number, allSlots
	if err := p.pause(); err != nil {
		return err
	}
	time.Sleep(outage)
	return p.resume()
}
