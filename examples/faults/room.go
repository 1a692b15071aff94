package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shopcache/shopcache/stock"
	"github.com/shopcache/shopcache/stock/gate"
)

// More visitors than there are units wait, look around, and leave without buying.
const (
	// roomVisit starts with the first Enter. The visitor had a place from N on, and
	// knew itself admitted during Inner.
	roomVisit = "room.visit"

	roomSKU      = "exhibit"
	roomUnits    = 4
	roomStay     = 2 * time.Second
	roomPatience = 2 * time.Second
)

var roomSlot = slotOf("door:" + roomSKU)

func openRoom(a *app) error {
	store := a.store
	room, err := gate.NewRoom(a.client, gate.RoomConfig{
		Name: "door", Store: store, SKU: roomSKU, Stay: roomStay, Patience: roomPatience, Logger: a.logger,
	})
	if err != nil {
		return err
	}
	a.parts = append([]io.Closer{room}, a.parts...) // it is closed before its Store
	a.work(3, 50*time.Millisecond, func(ctx context.Context, random *rand.Rand) { visit(ctx, a, room, random) })
	a.probes = append(a.probes, func(ctx context.Context) error {
		if err := store.Create(ctx, stock.Item{SKU: roomSKU, Units: roomUnits}); err != nil {
			return err
		}
		visitor := a.newID()
		_, err := room.Enter(ctx, visitor)
		return errors.Join(err, room.Leave(ctx, visitor))
	})
	return nil
}

func visit(ctx context.Context, a *app, room *gate.Room, random *rand.Rand) {
	o := a.call(op{Kind: roomVisit, ID: a.newID()})
	var answered instant // the start of the last ask that got an answer
	var ticket gate.Ticket
	err := insist(ctx, func() (err error) {
		asked := now()
		if ticket, err = room.Enter(ctx, o.ID); err != nil {
			return err
		}
		if now() > answered+roomPatience { // any earlier place may have lapsed
			o.N = int64(now())
		}
		if answered = asked; !ticket.Admitted {
			return gate.ErrNotAdmitted
		}
		return nil
	})
	if err == nil {
		o.Inner.Start = now()
		time.Sleep(time.Duration(random.Int64N(int64(500 * time.Millisecond))))
		o.Inner.End = min(now(), instant(ticket.Until.UnixNano()))
	}
	a.end(o, outcome(err, nil))
	_ = insist(ctx, func() error { return room.Leave(ctx, o.ID) }) // or else the place runs out
}

// checkRoom looks at the moment at which each visitor learned of its admission. All who
// joined before it came, and have not left, have been called by then, and have a place inside.
func checkRoom(r *report) {
	count := r.promise("gate: a Room admits no more visitors than there are units", "admissions")
	order := r.promise("gate: a Room admits in order of arrival", "admissions")
	visits := slices.DeleteFunc(r.of(roomVisit), func(v op) bool { return v.Result != ok || v.Inner.End < v.Inner.Start })
	for _, v := range visits {
		at := v.Inner.Start
		var inside, placed []op
		first, _ := slices.BinarySearchFunc(visits, at-patience, func(o op, t instant) int { return cmp.Compare(o.Start, t) })
		for _, other := range visits[first:] {
			if other.Start > at {
				break
			}
			switch {
			case other.Inner.End < at:
			case other.Inner.Start <= at:
				inside, placed = append(inside, other), append(placed, other)
			case instant(other.N) < v.Start:
				placed = append(placed, other)
			}
		}
		lostLine := func(since []op) bool {
			return len(since) > 0 && r.forgets(roomSlot, span{since[0].Start, at})
		}
		count.judge(len(inside) <= roomUnits, lostLine(inside), "%v were inside at once", inside)
		order.judge(len(placed) <= max(roomUnits, len(inside)), lostLine(placed), "%v passed some of %v", v, placed)
	}
}
