package line

import (
	"context"
	"fmt"
	"time"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/service"
)

// read asks the stock. If that fails for a while, the line goes on by the last known
// opening time and admits nobody. The error is for a failure that leaves nothing to go by.
func (l *Line) read(ctx context.Context, freed int64) (reading, error) {
	r := reading{freed: freed, began: l.now()}
	limited, cancel := context.WithTimeout(ctx, l.cfg.Timeout/2) // the step needs the rest
	defer cancel()
	supply, err := l.cfg.Read(limited)
	l.stockTrouble.Note(l.svc.Closing, err)
	if err != nil {
		l.stockErrors.Add(1)
		if Lasts(err) {
			l.lastRead.Store(nil)
		}
		if last := l.lastRead.Load(); last != nil {
			r.Opens, r.Closes = last.Opens, last.Closes
			return r, nil
		}
		return r, fmt.Errorf("%w: reading the stock: %w", batch.ErrNotSent, err)
	}
	r.Supply = supply
	if supply.Units > 0 {
		r.capacity = max(int64(float64(supply.Units)*l.cfg.Multiple), 1)
	}
	l.lastRead.Store(&r)
	return r, nil
}

// readForAskers spares the stock while there is a line: a newcomer must wait in any
// case, and the ticks do the admitting. It then returns a reading that admits nobody.
func (l *Line) readForAskers(ctx context.Context) (reading, error) {
	room, last, now := l.mirror.state(), l.lastRead.Load(), l.now()
	if room.waiting == 0 || last == nil || last.SoldOut || now.Sub(last.began) > 2*tickEvery {
		return l.read(ctx, room.freed)
	}
	return reading{Supply: Supply{Opens: last.Opens, Closes: last.Closes}, began: now}, nil
}

// sendAsks answers one batch of asks, in their order.
func (l *Line) sendAsks(ctx context.Context, visitors []id) ([]Answer, error) {
	index := make(map[id]int, len(visitors))
	var askers []id
	for _, visitor := range visitors {
		if _, seen := index[visitor]; !seen {
			index[visitor] = len(askers)
			askers = append(askers, visitor)
		}
	}
	r, err := l.readForAskers(ctx)
	if err != nil {
		return nil, err
	}
	res, err := l.step(ctx, r, nil, askers)
	if err != nil {
		return nil, err
	}
	l.askAgain(ctx, res, askers)

	answers := make([]Answer, len(visitors))
	for i, visitor := range visitors {
		answers[i] = res.answers[index[visitor]]
	}
	return answers, nil
}

// askAgain gives a second step to those who wait only because the reading was too old.
// If it fails, their first answers stand.
func (l *Line) askAgain(ctx context.Context, res result, askers []id) {
	var near []id
	var places []int
	for i, a := range res.answers {
		if a.Outcome == Waiting && a.Ahead < res.doubt {
			near, places = append(near, askers[i]), append(places, i)
		}
	}
	if len(near) == 0 {
		return
	}
	r, err := l.read(ctx, res.freed)
	if err != nil {
		return
	}
	again, _ := l.step(ctx, r, nil, near)
	for i, a := range again.answers {
		res.answers[places[i]] = a
	}
}

// sendLeaves frees the places of one batch, and then fills them by what the stock has left.
func (l *Line) sendLeaves(ctx context.Context, visitors []id) ([]struct{}, error) {
	r := reading{} // it began at no time, so the mirror takes no phase from this step
	res, err := l.step(ctx, r, visitors, nil)
	if err != nil {
		return nil, err
	}
	if res.waiting > 0 {
		// The places are free, and a tick fills them if this fails or takes too long.
		filling, cancel := context.WithTimeout(ctx, l.cfg.Timeout/4)
		defer cancel()
		l.fill(filling, res.freed)
	}
	return make([]struct{}, len(visitors)), nil
}

// fill makes a step that only ends places and admits. Without a reading it still ends places.
func (l *Line) fill(ctx context.Context, freed int64) {
	r, err := l.read(ctx, freed)
	if err != nil {
		r = reading{}
	}
	res, _ := l.step(ctx, r, nil, nil) // the step logs its trouble
	if res.doubt > 0 && res.waiting > 0 {
		l.hurry.Raise()
	}
}

// adopt tells the mirror of visitors who were there before this instance. If the instances
// that knew them have stopped and nobody asks any more, nothing else would end their places.
func (l *Line) adopt(ctx context.Context) error {
	for _, key := range l.keys[1:] {
		visitors, err := l.pipe.Do(ctx, command.Command{Name: "ZCARD", Keys: []string{key}}).AsInt64()
		if err != nil {
			return err
		}
		if visitors > 0 {
			_, err = l.step(ctx, reading{}, nil, nil)
			return err
		}
	}
	return nil
}

// tick keeps the line moving. After one look, an empty room costs Redis nothing.
func (l *Line) tick() {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for adopted := false; ; {
		ctx, cancel := context.WithTimeout(l.svc.Stopping, l.cfg.Timeout)
		if room := l.mirror.state(); room.waiting+room.placed > 0 {
			l.fill(ctx, room.freed)
		} else if !adopted {
			adopted = l.adopt(ctx) == nil
		}
		cancel()
		select {
		case <-ticker.C:
		case <-l.hurry:
			service.Sleep(l.svc.Stopping, 5*time.Millisecond) // other clients need Redis too
		case <-l.svc.Stopping.Done():
			return
		}
	}
}
