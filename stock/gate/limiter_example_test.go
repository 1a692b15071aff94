package gate_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/shopcache/shopcache"
	"github.com/shopcache/shopcache/stock/gate"
)

func ExampleLimiter() {
	server, err := miniredis.Run()
	if err != nil {
		panic(err)
	}
	defer server.Close()
	client, err := shopcache.Connect(server.Addr())
	if err != nil {
		panic(err)
	}
	defer client.Close()
	ctx, account := context.Background(), "ann"

	limiter, err := gate.NewLimiter(client, gate.LimiterConfig{Name: "checkout", Rate: 3, Per: time.Hour})
	if err != nil {
		panic(err)
	}
	defer func() { _ = limiter.Close() }()

	for range 4 {
		err = limiter.Allow(ctx, account)
		if refusal, ok := errors.AsType[*gate.RefusalError](err); ok {
			fmt.Println("come back in", refusal.RetryAfter.Round(time.Minute))
		}
	}

	err = limiter.Block(ctx, account, 24*time.Hour)
	fmt.Println(err, errors.Is(limiter.Allow(ctx, account), gate.ErrBlocked))
	// Output:
	// come back in 20m0s
	// <nil> true
}

func ExampleLimiter_Middleware() {
	var (
		limiter   *gate.Limiter
		checkout  http.Handler
		accountOf func(*http.Request) string // from your login
	)
	mux := http.NewServeMux()
	mux.Handle("POST /checkout", limiter.Middleware(accountOf)(checkout))
}
