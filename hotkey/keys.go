package hotkey

import "strconv"

// keys spells a Detector's keys in Redis. They share one slot.
type keys struct {
	prefix string
	sliced string // instances that slice time differently keep apart
}

func keysOf(cfg *Config) keys {
	prefix := "hotkey:{" + cfg.Name + "}:v1:"
	return keys{prefix, prefix + millis(cfg.slice()) + "x" + strconv.Itoa(cfg.Slices) + ":"}
}

func (k keys) slice(number int64) string { return k.sliced + "slice:" + digits(number) }

// totals is for the window that ends with a slice.
func (k keys) totals(last int64) string { return k.sliced + "totals:" + digits(last) }

func (k keys) lastReport(instance string) string { return k.sliced + "by:" + instance }

// ranking returns the ranking's key, and that of the time of its counts.
func (k keys) ranking() []string { return []string{k.prefix + "ranking", k.prefix + "ranked-at"} }
