// Package protobuf shows a cache.Codec for Protocol Buffers. Copy it, with your own message type.
package protobuf

import (
	"google.golang.org/protobuf/proto"
	pb "google.golang.org/protobuf/types/known/structpb"
)

// Codec encodes one message type.
type Codec struct{}

// Name makes entries of other codecs misses.
func (Codec) Name() string { return "protobuf" }

// Marshal encodes a message.
func (Codec) Marshal(m *pb.Struct) ([]byte, error) { return proto.Marshal(m) }

// Unmarshal decodes one.
func (Codec) Unmarshal(data []byte) (*pb.Struct, error) {
	m := new(pb.Struct)
	return m, proto.Unmarshal(data, m)
}
