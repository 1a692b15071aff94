package bloom

import (
	"fmt"
	"strconv"
	"strings"
)

// All databases of a server share its channels, so a filter also hears those of the
// same Name in other databases. A message therefore names the generation that was in
// use when it was sent, whose ID tells the filters apart:
//
//	<number> <generationMark><ID><hashes>   an add; each part has 16 hexadecimal digits
//	<the new header> after <ID>             a switch
//	gone                                    an add that found no filter
//
// The generation is optional. A reader that does not know of it takes an add's mark and
// ID for two more keys, and a switch for a reason to download, which are both safe.
const (
	generationMark = 0x67656e6572617469
	switchedAfter  = " after "
	noFilter       = "gone"
)

// message is what an instance hears. Text that cannot be read is a message that is no
// add and names no generation.
type message struct {
	named      bool
	generation uint64 // 0 if none was in use

	isAdd  bool
	number int64
	hashes []uint64

	switchedTo uint64
}

// formatAdd returns an add's message without the number, which Redis puts first.
func formatAdd(generation uint64, hashes []uint64) string {
	return formatHashes([]uint64{generationMark, generation}) + formatHashes(hashes)
}

func formatSwitch(old, next header) string {
	return next.raw + switchedAfter + strconv.FormatUint(old.current.id, 10)
}

func formatHashes(hashes []uint64) string {
	text := make([]byte, 0, 16*len(hashes))
	for _, hash := range hashes {
		text = fmt.Appendf(text, "%016x", hash)
	}
	return string(text)
}

func parseMessage(text string) message {
	if text == noFilter {
		return message{named: true}
	}
	number, hashes, isAdd := parseAdd(text)
	switch {
	case isAdd && len(hashes) >= 2 && hashes[0] == generationMark:
		return message{named: true, generation: hashes[1], isAdd: true, number: number, hashes: hashes[2:]}
	case isAdd:
		return message{isAdd: true, number: number, hashes: hashes}
	}
	raw, id, _ := strings.Cut(text, switchedAfter)
	next, _ := parseHeader(raw)
	generation, err := strconv.ParseUint(id, 10, 64)
	return message{named: err == nil, generation: generation, switchedTo: next.current.id}
}

func parseAdd(text string) (number int64, hashes []uint64, ok bool) {
	first, rest, _ := strings.Cut(text, " ")
	number, err := strconv.ParseInt(first, 10, 64)
	for ; len(rest) >= 16 && err == nil; rest = rest[16:] {
		var hash uint64
		hash, err = strconv.ParseUint(rest[:16], 16, 64)
		hashes = append(hashes, hash)
	}
	return number, hashes, err == nil && rest == ""
}
