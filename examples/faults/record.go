package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// call starts the record of a call that changes nothing.
func (a *app) call(o op) op {
	o.Proc, o.Seq, o.Start = a.Proc, a.serial.Add(1), now()
	return o
}

// begin is call for one that may change something. The parent hears of it first,
// in case this process is killed.
func (a *app) begin(o op) op {
	o = a.call(o)
	fmt.Println(o)
	return o
}

func (a *app) end(o op, result string) {
	o.End, o.Result = now(), result
	fmt.Println(o)
}

// newID returns a name that no other process or call gets.
func (a *app) newID() string { return fmt.Sprintf("%d.%d", a.Proc, a.serial.Add(1)) }

// failed starts the result of an error that the workload has no name for.
const failed = "failed: "

func outcome(err error, names map[error]string) string {
	if err == nil {
		return ok
	}
	for known, name := range names {
		if errors.Is(err, known) {
			return name
		}
	}
	return failed + err.Error()
}

// stalled is a stretch in which a process did not run: it was paused, or the machine was busy.
const stalled = "stalled"

func (a *app) watchStalls() {
	const tick, tooLate = 50 * time.Millisecond, 250 * time.Millisecond
	for o := a.call(op{Kind: stalled}); a.life.Err() == nil; {
		time.Sleep(tick)
		next := a.call(op{Kind: stalled})
		if next.Start-o.Start > tick+tooLate {
			a.end(o, ok)
		}
		o = next
	}
}

// watchEvery is the longest that a package can be unwell without watch seeing it.
const watchEvery = 200 * time.Millisecond

// watch records the stretches in which a package tells of trouble: its count of
// errors grows, or it is unwell.
func (a *app) watch(kind string, state func() (errors int64, well bool)) {
	o, before, wasWell := a.call(op{Kind: kind}), int64(0), false
	a.every(watchEvery, func() {
		next := a.call(op{Kind: kind})
		count, well := state()
		if count != before || !well || !wasWell {
			a.end(o, ok)
		}
		o, before, wasWell = next, count, well
	})
}

// logged is a line of the library's log, in Result.
const logged = "log"

// logWriter puts the library's log into the history, for whoever studies a violation.
type logWriter struct{ app *app }

func (w logWriter) Write(line []byte) (int, error) {
	w.app.end(w.app.call(op{Kind: logged}), strings.TrimSpace(string(line)))
	return len(line), nil
}

func progress(deployment, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %-8s %s\n", time.Now().Format(time.TimeOnly), deployment, fmt.Sprintf(format, args...))
}
