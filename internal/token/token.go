// Package token makes the identifiers of lease holders and instances.
package token

import (
	"crypto/rand"
	"strconv"
	"sync/atomic"
)

var (
	process = rand.Text()[:16] // 80 bits
	count   atomic.Uint64
)

// New returns letters and digits that no other call returns, in any process.
func New() string {
	var buffer [32]byte
	return string(Append(buffer[:0]))
}

// Append appends a new token to dst.
func Append(dst []byte) []byte {
	return strconv.AppendUint(append(dst, process...), count.Add(1), 36)
}
