package shopcache

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
	redisaddress "github.com/shopcache/shopcache/internal/redis/address"
	"github.com/shopcache/shopcache/internal/redis/command"
)

// Connect returns a Redis client for all packages to share. Close it last. It takes:
//
//	localhost:6379                                 one server, or a node of a Cluster
//	redis://user:password@host:6379/2              with a login and a database number
//	rediss://:password@host:6380                   with TLS
//	n1:6379,n2:6379,n3:6379                        a Cluster
//	redis://:password@s1:26379,s2:26379?master_set=shop&sentinel_password=other
//	unix:///run/redis.sock
//
// miniredis works too. If a single address does not answer, Connect logs a warning
// and returns a client that connects later, so a process can start while Redis is
// down. That client takes the address for one server, so give a Cluster two or more.
//
// Its errors match ErrInvalid if the address, the login or the certificate is
// wrong, and otherwise ErrUnavailable. They never hold a password.
func Connect(address string) (rueidis.Client, error) {
	option, err := redisaddress.Parse(address)
	if err != nil {
		return nil, errs.Wrapf(ErrInvalid, "the Redis address: %w", err)
	}
	client, err := rueidis.NewClient(option)
	single := len(option.InitAddress) == 1 && option.Sentinel.MasterSet == ""
	switch {
	case err == nil:
		return refuseSentinel(client, option)
	case !isDown(err):
		return nil, errs.Wrap(ErrInvalid, explain(option, err))
	case !single:
		return nil, errs.Wrap(ErrUnavailable, explain(option, err))
	}

	slog.Warn("Redis does not answer; starting without it", "error", explain(option, err))
	option.ForceSingleClient = true
	client, _ = rueidis.NewClient(option) // the client works once Redis does
	if client == nil {
		return nil, errs.Wrap(ErrUnavailable, explain(option, err))
	}
	return client, nil
}

// isDown tells a server that is not there, or not ready, from one that turns us away.
func isDown(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || command.NotServing(err)
}

// explain does not wrap the cause, whose text may hold a password.
func explain(option rueidis.ClientOption, cause error) error {
	text := "connecting to Redis at " + strings.Join(option.InitAddress, ",") + ": " + cause.Error()
	if failed, ok := errors.AsType[*net.OpError](cause); isDown(cause) && (!ok || failed.Op != "dial") {
		text += " (use rediss:// if the server has TLS, and redis:// if it has not)"
	}
	return errors.New(redisaddress.Redact(option, text))
}

// refuseSentinel catches the address of a Sentinel without the name of its group.
// A Sentinel takes the connection, but has no keys.
func refuseSentinel(client rueidis.Client, option rueidis.ClientOption) (rueidis.Client, error) {
	if client.Mode() != rueidis.ClientModeStandalone {
		return client, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), option.Dialer.Timeout)
	defer cancel()
	// TIME comes first, since the least ACL allows it, and Redis would log the refusal of a key.
	for _, probe := range []command.Command{{Name: "TIME"}, {Name: "EXISTS", Keys: []string{"shopcache"}}} {
		if err := command.Send(ctx, client, probe)[0].Error(); !command.Replied(err, "unknown command") {
			return client, nil
		}
	}
	client.Close()
	return nil, errs.Wrapf(ErrInvalid, "Redis at %s stores no keys; for a Sentinel, add ?master_set=NAME", option.InitAddress[0])
}
