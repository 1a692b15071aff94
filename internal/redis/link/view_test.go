package link_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestAPatientCallerOutlastsSlowReadingsOfTheLayout(t *testing.T) {
	t.Parallel()
	const slowAnswers = 12 // four readings, of three nodes each
	var asked atomic.Int64
	client := redistest.Tap(redistest.Start(t, redistest.Cluster).Client(t), func(_ context.Context, cmds [][]string, send func()) error {
		if cmds[0][0] == "CLUSTER" && asked.Add(1) <= slowAnswers {
			return context.DeadlineExceeded
		}
		send()
		return nil
	})
	svc := service.New()
	l := link.Open(svc, client)
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	layout, err := l.Refresh(ctx)
	require.NoError(t, err)
	require.Len(t, layout, 3)
}
