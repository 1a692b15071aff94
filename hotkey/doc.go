// Package hotkey finds the keys that take most of the traffic, in a sliding window
// and in fixed memory. With a client, counts add up across instances.
//
// Counts are never too high, so a key that is called hot is hot. A cache.Loader with
// a Detector in its Config refreshes hot keys before they expire.
package hotkey
