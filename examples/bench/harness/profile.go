package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// A Profile is a CPU profile of the measured parts of several turns. The runtime
// cannot pause a profile, so each part is taken alone and they are merged.
// A nil Profile records nothing.
type Profile struct {
	current bytes.Buffer
	parts   []*profile.Profile
}

func (p *Profile) start() error {
	if p == nil {
		return nil
	}
	p.current.Reset()
	return pprof.StartCPUProfile(&p.current)
}

func (p *Profile) stop() error {
	if p == nil {
		return nil
	}
	pprof.StopCPUProfile()
	part, err := profile.Parse(&p.current)
	if err != nil {
		return fmt.Errorf("read the CPU profile: %w", err)
	}
	p.parts = append(p.parts, part)
	return nil
}

// Write writes the profile for go tool pprof.
func (p *Profile) Write(w io.Writer) error {
	if len(p.parts) == 0 {
		return errors.New("no CPU profile: none of the chosen rows is timed")
	}
	merged, err := profile.Merge(p.parts)
	if err != nil {
		return fmt.Errorf("merge the CPU profiles: %w", err)
	}
	return merged.Write(w)
}
