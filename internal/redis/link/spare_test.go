package link_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/link"
	"github.com/shopcache/shopcache/internal/service"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestABurstLeavesOneExclusiveConnectionOpen(t *testing.T) {
	t.Parallel()
	scene := redistest.StartScene(t, redistest.OneAddress, redistest.Flush)
	svc := service.New()
	server := link.Open(svc, scene.Client(t)).View().Servers[0]
	t.Cleanup(func() { _ = svc.Close(service.Shutdown{}) })

	var burst []*link.Conn
	for range 4 {
		conn, err := server.Exclusive(t.Context())
		require.NoError(t, err)
		require.NoError(t, conn.Do(t.Context(), command.Command{Name: "CLIENT", Args: []string{"SETNAME", "burst"}}).Error())
		burst = append(burst, conn)
	}
	for _, conn := range burst {
		conn.Release()
	}

	require.Eventually(t, func() bool {
		clients, _ := server.Do(t.Context(), command.Command{Name: "CLIENT", Args: []string{"LIST"}}).ToString()
		return strings.Count(clients, "name=burst") == 1
	}, patience, 100*time.Millisecond)
}
