package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// progress shows how far the scan has come: in place on a terminal, and anywhere else
// as a line every ten seconds. A failure to show it is not worth an error.
type progress struct {
	w        io.Writer
	terminal bool
	last     time.Time
}

const eraseLine = "\r\x1b[K"

func newProgress(w io.Writer) *progress {
	file, ok := w.(*os.File)
	return &progress{w: w, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

func (p *progress) show(done, total int64) {
	start, end, every := "", "\n", 10*time.Second
	if p.terminal {
		start, end, every = eraseLine, "", 100*time.Millisecond
	}
	if total == 0 || time.Since(p.last) < every {
		return
	}
	first := p.last.IsZero()
	if p.last = time.Now(); first && !p.terminal {
		_, _ = fmt.Fprintf(p.w, "Scanning about %s...\n", plural(total, "key", "keys"))
		return
	}
	_, _ = fmt.Fprintf(p.w, "%sScanned %s of about %s keys (%d%%)%s", start, humanize.Comma(done), humanize.Comma(total), 100*done/total, end)
}

func (p *progress) finish() {
	if p.terminal {
		_, _ = io.WriteString(p.w, eraseLine)
	}
}
