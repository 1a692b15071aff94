package command_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/batch"
	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestOnlySomeFailuresAreSureToHaveChangedNothing(t *testing.T) {
	for err, want := range map[error]bool{
		batch.ErrNotSent:                      true,
		&net.OpError{Op: "dial", Err: io.EOF}: true,
		&net.OpError{Op: "read", Err: io.EOF}: false,
		context.DeadlineExceeded:              false,
		&command.ShortOfReplicas{Required: 1}: false,
	} {
		assert.Equal(t, want, command.ChangedNothing(fmt.Errorf("wrapped: %w", err)), err)
	}

	client := redistest.Start(t, redistest.Single).Client(t)
	fail := command.NewScript("return redis.error_reply(ARGV[1])")
	for reply, want := range map[string]bool{
		"OOM no room":                              true,
		"READONLY a replica":                       true,
		"LOADING the data":                         true,
		"NOPERM no EVALSHA":                        true,
		"ERR in a script: OOM command not allowed": true,
		"ERR in a script":                          false,
		"WRONGTYPE perhaps after a write":          false,
	} {
		err := command.Send(t.Context(), client, fail.Call([]string{"key"}, reply))[0].Error()
		assert.Equal(t, want, command.ChangedNothing(err), reply)
	}
}
