package link_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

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

	take := func(n int) (conns []*link.Conn) {
		for range n {
			conn, err := server.Exclusive(t.Context())
			require.NoError(t, err)
			require.NoError(t, conn.Do(t.Context(), command.Command{Name: "CLIENT", Args: []string{"SETNAME", "burst"}}).Error())
			conns = append(conns, conn)
		}
		return conns
	}
	awaitOpen := func(n int) {
		require.Eventually(t, func() bool {
			clients, _ := server.Do(t.Context(), command.Command{Name: "CLIENT", Args: []string{"LIST"}}).ToString()
			return strings.Count(clients, "name=burst") == n
		}, patience, 100*time.Millisecond)
	}
	var all []weak.Pointer[link.Conn]
	for _, conn := range take(4) {
		all = append(all, weak.Make(conn))
		conn.Release()
	}

	// The burst ebbs: two stay in use for longer.
	busy := take(2)
	awaitOpen(3)
	busy[0].Release()
	busy[1].Release()
	awaitOpen(1)
	require.Eventually(t, func() bool {
		runtime.GC()
		all = slices.DeleteFunc(all, func(conn weak.Pointer[link.Conn]) bool { return conn.Value() == nil })
		return len(all) == 1
	}, patience, 100*time.Millisecond, "the buffers of the others are freed")
}
