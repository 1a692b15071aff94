package cmdline_test

import (
	"flag"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/cli/cmdline"
)

func TestErrorsNameTheCauseAndQuoteNoValue(t *testing.T) {
	for arg, want := range map[string]string{
		"secret":               "no flag in front",
		"-fix=secret":          "no flag -fix;",
		"-psecret":             "starts with -p",
		"-plan":                "-plan has a missing or bad value: how many",
		"-plan=secret":         "-plan has",
		"-plan secret":         "unknown or malformed",
		"---plan=secret":       "unknown or malformed",
		"-quiet=secret":        "-quiet has",
		`-plan=" for -secret:`: "-plan has",
	} {
		flags := flag.NewFlagSet("test", flag.ContinueOnError)
		flags.Int("plan", 0, "how `many`")
		flags.Bool("quiet", false, "")
		err := cmdline.Parse(flags, []string{arg}, "", io.Discard)
		require.ErrorContains(t, err, want, arg)
		assert.NotContains(t, err.Error(), "secret")
	}
}
