package bloom

import (
	"fmt"
	"strconv"
	"strings"
)

// The filter's settings are a hash with two fields. "header" is
//
//	v1 <the generation in use> <the one being built>
//
// each of them "-" or "<ID>:<bank>:<bits>:<hashes>:<capacity>". "adds" numbers the
// messages. A generation's chunks are the keys of its bank, 0 or 1.
const formatVersion = "v1"

// generation is one build of the filter. The zero value stands for none.
type generation struct {
	id   uint64 // Redis time in microseconds when its Rebuild began
	bank uint64
	geometry
}

type header struct {
	raw           string // "" if there is none
	current, next generation
}

func newHeader(current, next generation) header {
	return header{raw: formatVersion + " " + current.String() + " " + next.String(), current: current, next: next}
}

func (g generation) String() string {
	if g.id == 0 {
		return "-"
	}
	return fmt.Sprintf("%d:%d:%d:%d:%d", g.id, g.bank, g.bits, g.hashes, g.capacity)
}

func parseHeader(raw string) (header, error) {
	if raw == "" {
		return header{}, nil
	}
	words := strings.Split(raw, " ")
	if len(words) != 3 {
		return header{}, ErrUnreadable
	}
	// Writing it again shows whether anything was amiss.
	h := newHeader(parseGeneration(words[1]), parseGeneration(words[2]))
	if h.raw != raw || h.current.id != 0 && h.next.id != 0 && h.current.bank == h.next.bank {
		return header{}, ErrUnreadable
	}
	return h, nil
}

// parseGeneration returns none for text that it cannot read, or sizes past the limits.
func parseGeneration(text string) generation {
	var numbers [5]uint64
	for i := range numbers {
		var word string
		word, text, _ = strings.Cut(text, ":")
		numbers[i], _ = strconv.ParseUint(word, 10, 63)
	}
	g := generation{numbers[0], numbers[1], geometry{numbers[2], numbers[3], numbers[4]}}
	if g.id == 0 || g.bank > 1 || g.bits < minBits || g.bits > maxBits || g.bits%64 != 0 || g.hashes < 1 || g.hashes > maxHashes {
		return generation{}
	}
	return g
}

// keyspace spells a filter's keys, which share a slot, and its channel.
type keyspace struct{ prefix string }

func newKeyspace(name string) keyspace { return keyspace{"bloom:{" + name + "}:"} }

func (k keyspace) settings() string { return k.prefix + "settings" }
func (k keyspace) lease() string    { return k.prefix + "lease" }
func (k keyspace) scratch() string  { return k.prefix + "scratch" }
func (k keyspace) channel() string  { return k.prefix + "events" }

func (k keyspace) chunk(bank uint64, chunk int) string {
	return k.prefix + "bits:" + strconv.FormatUint(bank, 10) + ":" + strconv.Itoa(chunk)
}

// withChunks returns the settings' key, then those of a bank's first chunks.
func (k keyspace) withChunks(bank uint64, chunks int) []string {
	keys := []string{k.settings()}
	for chunk := range chunks {
		keys = append(keys, k.chunk(bank, chunk))
	}
	return keys
}
