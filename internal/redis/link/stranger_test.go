package link_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

// knowing is a client that lists only some nodes. rueidis does not list a replica
// that had replicated nothing when it last read the slots.
type knowing struct {
	rueidis.Client
	addrs []string
}

func (k knowing) Nodes() map[string]rueidis.Client {
	nodes := k.Client.Nodes()
	maps.DeleteFunc(nodes, func(addr string, _ rueidis.Client) bool { return !slices.Contains(k.addrs, addr) })
	return nodes
}

func TestALinkReachesAPromotedReplicaThatItsClientDidNotKnow(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.InCluster, redistest.PlannedFailover)
	svc := service.New()
	l := link.Open(svc, knowing{scene.Client(t), scene.Server.Addrs()})
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })
	view, err := l.Known(t.Context())
	require.NoError(t, err)

	scene.Strike(t)

	server := view.Servers[0]
	require.Eventually(t, func() bool {
		return server.Do(t.Context(), command.Command{Name: "SET", Keys: []string{server.Tag}, Args: []string{"1"}}).Error() == nil
	}, patience/2, 50*time.Millisecond)
}
