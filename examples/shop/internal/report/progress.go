package report

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Progress shows how far one step has come: as a bar on a terminal, and as one
// plain line anywhere else. A failure to show it is not worth an error.
type Progress struct {
	bar *progressbar.ProgressBar // nil unless on a terminal
}

// StartProgress announces a step that has total parts.
func StartProgress(w io.Writer, step string, total int) Progress {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		_, _ = fmt.Fprintf(w, "%s...\n", step)
		return Progress{}
	}
	return Progress{progressbar.NewOptions(total,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(fmt.Sprintf("%-28s", step)),
		progressbar.OptionSetWidth(24),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)}
}

// Advance counts one part as done. It is safe for concurrent use.
func (p Progress) Advance() {
	if p.bar != nil {
		_ = p.bar.Add(1)
	}
}

// Reach says how many parts are done in all.
func (p Progress) Reach(done int64) {
	if p.bar != nil {
		_ = p.bar.Set64(done)
	}
}

// Finish removes the bar.
func (p Progress) Finish() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
