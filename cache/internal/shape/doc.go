// Package shape answers a Loader's questions about its key and value types: how
// to copy one, whether a stored entry has the same shape, and whether a codec
// would change a value.
//
// Each constructor studies its type once. The functions that they return are
// safe for concurrent use. A constructor returns nil when there is nothing to do
// for the type.
//
// Copies are made here and not by a general library such as huandu/go-clone.
// That one gives sentinel errors, netip.Addr and *time.Location a new identity,
// and its copy takes a third as long as decoding the value.
package shape
