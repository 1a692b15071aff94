// This program prints what the release's Filter makes of a Config without a Capacity.
package main

import (
	"fmt"

	"github.com/shopcache/shopcache/bloom"
)

func main() {
	_, err := bloom.New(nil, bloom.Config{})
	fmt.Println(err)
}
