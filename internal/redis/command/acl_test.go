package command_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestRefusalsByAnACLNameTheirCause(t *testing.T) {
	srv := redistest.Start(t, redistest.Single)
	srv.OnEach(t, "ACL", "SETUSER", "default", "-incr")
	client := srv.Client(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	err := command.Send(ctx, client, command.Command{Name: "INCR", Keys: []string{"key"}})[0].Error()
	assert.True(t, command.ChangedNothing(err))
	assert.False(t, command.RefusedInScript(err))

	err = command.Send(ctx, client, command.NewScript("return redis.call('INCR', KEYS[1])").Call([]string{"key"}))[0].Error()
	assert.True(t, command.RefusedInScript(err), err)
}
