package command_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func TestUnknownScriptIsSentAgainAndRunsOnce(t *testing.T) {
	redistest.Each(t, func(t *testing.T, srv *redistest.Server) {
		var trips [][]string
		client := redistest.Tap(srv.Client(t), func(_ context.Context, cmds [][]string, send func()) error {
			var names []string
			for _, words := range cmds {
				names = append(names, words[0])
			}
			trips = append(trips, names)
			send()
			return nil
		})
		name := redistest.Name(t)
		add := command.NewScript("local key = KEYS[1] -- "+name, "return redis.call('INCRBY', key, ARGV[1])")
		run := func(commands ...command.Command) (sums []int64) {
			trips = nil
			for _, result := range command.Send(t.Context(), client, commands...) {
				sum, err := result.AsInt64()
				require.NoError(t, err)
				sums = append(sums, sum)
			}
			return sums
		}
		a := add.Call([]string{name + "a"}, "10")
		b := command.Command{Name: "INCRBY", Keys: []string{name + "b"}, Args: []string{"200"}}
		c := add.Call([]string{name + "c"}, "3000")

		assert.Equal(t, []int64{10, 200, 3000}, run(a, b, c))
		assert.Equal(t, [][]string{{"EVALSHA", "INCRBY", "EVALSHA"}, {"EVAL", "EVAL"}}, trips)
		assert.Equal(t, []int64{20}, run(a))
		assert.Equal(t, [][]string{{"EVALSHA"}}, trips)
		assert.Empty(t, run())
	})
}

func TestErrorsAreSorted(t *testing.T) {
	client := redistest.Start(t, redistest.Single).Client(t)
	script := command.NewScript("return redis.error_reply(ARGV[1])")
	reply := func(text string) error {
		return command.Send(t.Context(), client, script.Call([]string{"key"}, text))[0].Error()
	}

	full := fmt.Errorf("wrapped: %w", reply("OOM no room"))
	assert.True(t, command.Replied(full))
	assert.True(t, command.Replied(full, "WRONGTYPE", "OOM"))
	assert.False(t, command.Replied(full, "WRONGTYPE"))
	for _, err := range []error{nil, rueidis.Nil, context.DeadlineExceeded, errors.New("LOADING")} {
		assert.False(t, command.Replied(err), err)
		assert.False(t, command.NotServing(err), err)
	}
	for code, want := range map[string]bool{
		"LOADING": true, "CLUSTERDOWN": true, "MASTERDOWN": true, "TRYAGAIN": true, "BUSY": true,
		"BUSYKEY": false, "OOM": false, "NOPERM": false,
	} {
		assert.Equal(t, want, command.NotServing(reply(code+" some text")), code)
	}
}
