package protobuf_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/examples/protobuf"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMessageComesBackFromRedis(t *testing.T) {
	products, err := cache.New(redistest.Start(t, redistest.Mini).Client(t), cache.Config[int, *structpb.Struct]{
		Name: "product", Codec: protobuf.Codec{}, LocalSize: -1, RedisTimeout: time.Minute,
		Load: func(context.Context, int) (*structpb.Struct, error) {
			return &structpb.Struct{Fields: map[string]*structpb.Value{"name": structpb.NewStringValue("Bagel")}}, nil
		},
	})
	require.NoError(t, err)
	for range 2 {
		product, err := products.Get(t.Context(), 1)
		require.NoError(t, err)
		require.Equal(t, "Bagel", product.GetFields()["name"].GetStringValue())
	}
	require.EqualValues(t, 1, products.Stats().RedisHits)
	require.NoError(t, products.Close())
}
