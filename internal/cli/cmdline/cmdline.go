// Package cmdline parses the command lines of the repository's programs. The flag package's
// errors quote what was typed, which could be a password. These do not.
package cmdline

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// flagNamed finds the flag in an error of the flag package.
var flagNamed = regexp.MustCompile(`^(?:flag [a-z ]+: |invalid (?:boolean )?value ".*" for (?:flag )?)-([a-z-]+)(?:$|: )`)

// Parse is flags.Parse for a set made with flag.ContinueOnError, and a program that takes
// only flags. For -h it writes usage and the flags to help, and returns flag.ErrHelp.
func Parse(flags *flag.FlagSet, args []string, usage string, help io.Writer) error {
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		_, _ = fmt.Fprintln(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return err
	case err != nil:
		return complaint(flags, err)
	case flags.NArg() > 0:
		return errors.New("an argument has no flag in front of it; see -h")
	}
	return nil
}

func complaint(flags *flag.FlagSet, err error) error {
	named := flagNamed.FindStringSubmatch(err.Error())
	if named == nil {
		return errors.New("a flag is unknown or malformed; see -h")
	}
	if known := flags.Lookup(named[1]); known != nil {
		_, meaning := flag.UnquoteUsage(known)
		return fmt.Errorf("-%s has a missing or bad value: %s", known.Name, meaning)
	}
	if strings.HasPrefix(named[1], "p") { // the mariadb client takes -pPASSWORD
		return errors.New("a flag that starts with -p is unknown, and a password goes in its server's address; see -h")
	}
	return fmt.Errorf("there is no flag -%s; see -h", named[1])
}
