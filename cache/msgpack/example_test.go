package msgpack_test

import (
	"fmt"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/msgpack"
)

func ExampleCodec() {
	type Product struct {
		Name  string `msgpack:"n"`
		Cents int    `msgpack:"c"`
	}
	cfg := cache.Config[int, Product]{Name: "product", Codec: msgpack.Codec[Product]{}}

	data, err := cfg.Codec.Marshal(Product{"Rye loaf", 450})
	fmt.Println(len(data), "bytes", err)
	fmt.Println(cfg.Codec.Unmarshal(data))
	// Output:
	// 17 bytes <nil>
	// {Rye loaf 450} <nil>
}
