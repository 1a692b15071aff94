package cache

// HotKeys knows which keys are read most. A *hotkey.Detector is one. It gets keys
// as [Config.Key] spells them, so each Loader needs its own. Both methods run
// inside reads, and must be quick.
type HotKeys interface {
	// Record counts one read.
	Record(key string)
	// IsHot reports whether a key is worth refreshing before it expires.
	IsHot(key string) bool
}
