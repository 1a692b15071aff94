// Package audit inspects a live Redis and says what is wrong with its keys, its
// memory and its settings, and whether it is safe for a sale.
// An application can call [Run] daily, and examples/doctor is a command for it.
//
// It walks every primary with SCAN, at a bounded rate and in bounded memory, and
// reads no big value whole. It changes nothing unless the Config asks for a repair.
package audit
