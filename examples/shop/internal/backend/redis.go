// Package backend opens the servers that the shop runs on: the ones named by
// its flags, or embedded ones. None of its errors holds a password.
package backend

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/miniserver"
)

// Redis is a server, Sentinel group or Cluster, and the clients opened on it.
type Redis struct {
	// Label names it for people.
	Label string

	option   rueidis.ClientOption
	embedded *miniserver.Server
	clients  []rueidis.Client
}

// OpenRedis checks that address can be used, or starts miniredis if it is empty.
func OpenRedis(ctx context.Context, address string) (*Redis, error) {
	if address == "" {
		server, err := miniserver.Start()
		if err != nil {
			return nil, fmt.Errorf("start miniredis: %w", err)
		}
		return &Redis{Label: "miniredis in this process", option: server.ClientOption(), embedded: server}, nil
	}
	option, err := parseRedis(address)
	if err != nil {
		return nil, fmt.Errorf("-redis: %w", err)
	}
	r := &Redis{Label: "Redis at " + strings.Join(option.InitAddress, ","), option: option}
	defer r.Close() // only the probe's client
	client, err := r.Connect()
	if err != nil {
		return nil, err
	}
	// A Sentinel takes the connection and has no keys.
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := client.Do(ctx, client.B().Exists().Key("cache:"+shopName+".products:1").Build()).Error(); err != nil {
		if strings.Contains(err.Error(), "unknown command") {
			return nil, fmt.Errorf("cannot use %s: it stores no keys; for a Sentinel, add ?master_set=NAME", r.Label)
		}
		return nil, fmt.Errorf("cannot use %s: %w", r.Label, err)
	}
	return r, nil
}

// Embedded reports whether the server runs inside this process.
func (r *Redis) Embedded() bool { return r.embedded != nil }

// Connect opens a client, which lasts until Close.
func (r *Redis) Connect() (rueidis.Client, error) {
	client, err := rueidis.NewClient(r.option)
	if err != nil {
		// A server that does not know a command repeats its arguments.
		cause := err.Error()
		for _, password := range []string{r.option.Password, r.option.Sentinel.Password} {
			if password != "" {
				cause = strings.ReplaceAll(cause, password, "***")
			}
		}
		return nil, fmt.Errorf("cannot connect to %s: %s", r.Label, cause)
	}
	r.clients = append(r.clients, client)
	return client, nil
}

// Close closes the clients and stops an embedded server.
func (r *Redis) Close() {
	for _, client := range r.clients {
		client.Close()
	}
	r.clients = nil
	if r.embedded != nil {
		r.embedded.Close()
	}
}

// The parsers' own errors quote the input, so these stand in for them.
var (
	errRedisURL = errors.New("want host:port or redis://[user:password@]host:port[/db][?option=value], " +
		"with special characters in the password percent-encoded")
	errRedisEscape = errors.New("percent-encode / ? # in the password, and @ after the host")
)

// parseRedis is rueidis.ParseURL that also takes an address with no scheme,
// hosts separated by commas, and a password for the Sentinels.
func parseRedis(address string) (rueidis.ClientOption, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(address), "://")
	if !found {
		scheme, rest = "redis", scheme
	}
	authority, tail := rest, ""
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority, tail = rest[:end], rest[end:]
	}
	if strings.Contains(tail, "@") {
		// Part of the password would be taken for the host, and printed.
		return rueidis.ClientOption{}, errRedisEscape
	}
	hostsAt := strings.LastIndex(authority, "@") + 1
	prefix := scheme + "://" + authority[:hostsAt]

	var option rueidis.ClientOption
	var addresses []string
	for host := range strings.SplitSeq(authority[hostsAt:], ",") {
		host = strings.TrimSpace(host)
		parsed, err := rueidis.ParseURL(prefix + host + tail)
		if err != nil || host == "" && scheme != "unix" {
			return rueidis.ClientOption{}, errRedisURL
		}
		if addresses == nil {
			option, addresses = parsed, parsed.InitAddress
		} else {
			addresses = append(addresses, parsed.InitAddress[0])
		}
	}
	option.InitAddress = addresses
	option.DisableCache = true // shopcache needs no CLIENT TRACKING, which some services lack

	if option.Sentinel.MasterSet != "" {
		_, rawQuery, _ := strings.Cut(tail, "?")
		query, err := url.ParseQuery(rawQuery)
		if err != nil {
			return rueidis.ClientOption{}, errRedisURL
		}
		option.Sentinel.Password = query.Get("sentinel_password")
		option.Sentinel.TLSConfig = option.TLSConfig
		option.Sentinel.TopologyRefreshInterval = 5 * time.Second
	}
	return option, nil
}
