package link

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/errs"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/token"
)

const (
	lookEvery  = time.Second
	lookRetry  = 200 * time.Millisecond
	lookWithin = 2 * time.Second
)

// View is the primaries as last seen. It never changes: the link replaces it.
type View struct {
	Layout  topology.Layout
	Servers []*Server // in the order of Layout; none until a Cluster's layout is known
	owners  []uint16  // by slot; nil with one primary
	// Replaced is closed when there is a later view.
	Replaced chan struct{}
}

// Owner returns the index of the primary that serves a key.
func (v *View) Owner(key string) int {
	if v.owners == nil {
		return 0
	}
	return int(v.owners[topology.Slot(key)])
}

// View returns the present view.
func (l *Link) View() *View { return l.view.Load() }

// Known returns a view that has servers. On a Cluster, the first calls wait for its layout.
func (l *Link) Known(ctx context.Context) (*View, error) {
	if v := l.View(); len(v.Servers) > 0 {
		return v, nil
	}
	if _, err := l.Refresh(ctx); err != nil {
		return nil, errs.Wrap(batch.ErrNotSent, err)
	}
	return l.View(), nil
}

// Refresh reads the layout from Redis, and makes it the view. Concurrent calls share a reading.
// A caller whose deadline is later than the reading's own gets another.
func (l *Link) Refresh(ctx context.Context) (topology.Layout, error) {
	for {
		began := time.Now()
		layout, err := l.readings.Add(struct{}{}, 1).Wait(ctx)
		if _, bounded := ctx.Deadline(); !bounded || ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return layout, err
		}
		service.Sleep(ctx, lookRetry-time.Since(began)) // a dial can time out at once
	}
}

func (l *Link) read(ctx context.Context, callers []struct{}) ([]topology.Layout, error) {
	layout, err := topology.Read(ctx, l.client, l.svc)
	if err != nil {
		return nil, err
	}
	l.adopt(layout)
	return slices.Repeat([]topology.Layout{layout}, len(callers)), nil
}

// adopt replaces the view. A Server stands for its slots, so it outlasts a failover.
func (l *Link) adopt(layout topology.Layout) {
	l.adopting.Lock()
	defer l.adopting.Unlock()
	old := l.View()
	if layout.Equal(old.Layout) {
		return
	}
	next := &View{Layout: layout, Replaced: make(chan struct{})}
	if len(layout) > 1 {
		next.owners = layout.Owners()
	}
	for _, primary := range layout {
		tag := "{" + primary.Tag(0) + "}"
		if i := slices.IndexFunc(old.Servers, func(s *Server) bool { return s.Tag == tag }); i >= 0 {
			old.Servers[i].moveTo(primary.Addr)
			next.Servers = append(next.Servers, old.Servers[i])
		} else {
			next.Servers = append(next.Servers, newServer(l, tag, primary.Addr))
		}
	}
	l.view.Store(next)
	close(old.Replaced)
	for _, s := range old.Servers {
		if !slices.Contains(next.Servers, s) {
			s.stop()
		}
	}
}

// followLayout keeps the view up to date, until the link stops.
func (l *Link) followLayout() {
	l.view.Store(&View{Replaced: make(chan struct{})})
	l.readings = batch.New(batch.Config[struct{}, topology.Layout]{
		Send: l.read, Timeout: lookWithin, Senders: l.svc, MaxWeight: 1 << 20, Eager: 1, MaxInFlight: 1, MaxWaiting: 2,
	})
	look := l.lookAtCluster
	if l.client.Mode() != rueidis.ClientModeCluster {
		l.adopt(topology.Whole())
		look = l.lookAtClient
	}
	l.svc.Go(func() {
		for {
			pause := lookEvery
			if err := look(); err != nil {
				pause = lookRetry
				l.hangUpIfClosed(err)
			}
			select {
			case <-time.After(pause):
			case <-l.troubled:
				service.Sleep(l.svc.Stopping, lookRetry)
			case <-l.svc.Stopping.Done():
				return
			}
		}
	})
}

func (l *Link) lookAtCluster() error {
	_, err := l.Refresh(l.svc.Stopping)
	return err
}

// lookAtClient makes the client's own connections leave a primary that was demoted.
// rueidis stays on it for good, and the application may use them for its own commands.
func (l *Link) lookAtClient() error {
	ctx, cancel := context.WithTimeout(context.Background(), lookWithin)
	defer cancel()
	b, route := l.client.B(), token.New() // a route picks one of the client's connections
	info, err := l.client.Do(ctx, b.Arbitrary("INFO", "replication").Build().SetSlot(route)).ToString()
	if strings.Contains(info, "role:slave") && l.client.Mode() == rueidis.ClientModeStandalone && l.View().Servers[0].Facts().Epoch > 0 {
		_ = l.client.Do(ctx, b.Arbitrary("QUIT").Build().SetSlot(route))
		l.troubled.Raise()
	}
	if command.Replied(err) {
		return nil
	}
	return err
}

// hangUpIfClosed ends the link's connections with the client, which does not close them itself.
func (l *Link) hangUpIfClosed(err error) {
	if errors.Is(err, rueidis.ErrClosing) {
		for _, s := range l.View().Servers {
			s.hangUp()
		}
	}
}
