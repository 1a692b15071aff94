package fetch

import (
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/cacheerr"
	"github.com/shopcache/shopcache/cache/internal/flight"
	"github.com/shopcache/shopcache/internal/errs"
)

// yieldAfter is how long a read inside a load waits for a holder that may have no permit.
const yieldAfter = 200 * time.Millisecond

// takeSlot waits for a slot under MaxLoads and then for a permit under MaxFleetLoads, and
// reports whether it took them. A load that has been lent a slot needs neither.
func (s *limitedSource) takeSlot(flights []*flight.Flight) (bool, error) {
	if s.Fleet == nil {
		return s.takeLocalSlot(flights)
	}
	patience := time.After(slotWait)
	took, err := s.takeLocalSlot(flights)
	if !took {
		return false, err
	}
	if took, err = s.takePermit(flights, patience); !took {
		<-s.slots
	}
	return took, err
}

func (s *limitedSource) takePermit(flights []*flight.Flight, patience <-chan time.Time) (took bool, _ error) {
	ticket := s.Fleet.Ask()
	defer func() {
		if !took {
			s.Fleet.Withdraw(ticket)
		}
	}()
	select {
	case <-ticket:
		return true, nil
	default:
	}

	news := s.flights.Listen(flights)
	for !slices.ContainsFunc(flights, (*flight.Flight).HasSlot) {
		select {
		case <-ticket:
			return true, nil
		case <-news:
		case <-s.svc.Closing.Done():
			return false, cacheerr.ErrClosed
		case <-patience:
			s.report.Counts.Overloads.Add(1)
			return false, errs.Wrapf(cacheerr.ErrOverloaded, "%s had no room on any instance for %v (MaxFleetLoads)", s.Name, slotWait)
		}
	}
	return false, nil
}

// freeSlot undoes takeSlot.
func (s *limitedSource) freeSlot() {
	s.Fleet.Release()
	<-s.slots
}

// mayStarveHolder reports whether a job should load without waiting for the lease. A load
// waits for this job, and keeps its permit meanwhile. The lease's holder, on another
// instance, may be waiting for that very permit, and a slot cannot be lent to it.
func (f *Fetcher) mayStarveHolder(j *job) bool {
	return j.HasSlot() && j.asked.at-j.heldSince > yieldAfter && f.source.Fleet.Contended()
}
