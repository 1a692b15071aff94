package link

import (
	"context"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/topology"
	"github.com/shopcache/shopcache/internal/service"
)

const (
	refreshEvery  = 5 * time.Second
	refreshRetry  = 250 * time.Millisecond
	refreshWithin = 2 * time.Second
)

// View is the primaries as last seen. It never changes: the link replaces it.
type View struct {
	Layout topology.Layout
	Tags   []string // for each primary, a hash tag with its braces that routes to it
	owners []uint16 // by slot; nil with one primary
}

func newView(layout topology.Layout) *View {
	v := &View{Layout: layout}
	for _, primary := range layout {
		v.Tags = append(v.Tags, "{"+primary.Tag(0)+"}")
	}
	if len(layout) > 1 {
		v.owners = layout.Owners()
	}
	return v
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

// Refresh reads the layout from Redis, and makes it the view.
func (l *Link) Refresh(ctx context.Context) (topology.Layout, error) {
	layout, err := topology.Read(ctx, l.client, l.svc)
	if err == nil && !layout.Equal(l.View().Layout) {
		l.view.Store(newView(layout))
	}
	return layout, err
}

func (l *Link) followLayout() {
	l.view.Store(newView(topology.Whole()))
	if l.client.Mode() != rueidis.ClientModeCluster {
		return
	}
	l.svc.Go(func() {
		for pause := time.Duration(0); service.Sleep(l.svc.Stopping, pause); {
			ctx, cancel := context.WithTimeout(l.svc.Stopping, refreshWithin)
			_, err := l.Refresh(ctx)
			cancel()
			pause = refreshEvery
			if err != nil {
				pause = refreshRetry
			}
		}
	})
}
