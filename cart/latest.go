package cart

import (
	"strings"
	"sync"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/redis/command"
)

const (
	// generationBytes is half of the memory for the latest carts.
	generationBytes = 16 << 20
	// entryBytes is about what a cart takes beside its key and text.
	entryBytes = 64
)

// latest is the last version that this instance wrote of each cart, by its key. A memo in
// the roll's tail is only that key, so a busy cart is kept once, and its text is the one
// that the reply brought. When the young carts fill a generation, the old ones are
// forgotten. The zero value is empty.
type latest struct {
	mu         sync.Mutex
	young, old map[string]string
	youngBytes int
}

// remember is roll.Config.Remember.
func (l *latest) remember(c *command.Command, result *rueidis.RedisResult) string {
	message, _ := result.ToMessage() // the command has succeeded
	text := parseReply(message).cart()
	if text == "" {
		return ""
	}
	l.put(c.Keys[0], text)
	return c.Keys[0]
}

func (l *latest) put(key, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.young == nil || l.youngBytes > generationBytes {
		l.young, l.old, l.youngBytes = map[string]string{}, l.young, 0
	}
	known, isYoung := l.young[key]
	if isYoung {
		l.youngBytes -= len(known)
	} else {
		known = l.old[key]
		l.youngBytes += len(key) + entryBytes
	}
	if versionOf(known) > versionOf(text) { // batches finish in any order
		text = known
	}
	l.young[key] = text
	l.youngBytes += len(text)
}

func (l *latest) get(key string) (text string, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if text, found = l.young[key]; !found {
		text, found = l.old[key]
	}
	return text, found
}

// versionOf reads no more than the version of a cart's text. It is 0 for "".
func versionOf(text string) int64 {
	_, rest, _ := strings.Cut(strings.TrimPrefix(text, formatVersion+" "), " ")
	version, _, _ := cutNumber(rest)
	return version
}
