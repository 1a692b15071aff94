package main

import (
	"encoding/json"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/shopcache/shopcache/cache"
	cachemsgpack "github.com/shopcache/shopcache/cache/msgpack"
)

// A codec is one encoding, in the form that each side takes.
type codec struct {
	name      string
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
	ours      cache.Codec[product]
}

var (
	jsonCodec    = codec{"JSON", json.Marshal, json.Unmarshal, nil} // the Loader's default
	msgpackCodec = codec{"msgpack", msgpack.Marshal, msgpack.Unmarshal, cachemsgpack.Codec[product]{}}
)
