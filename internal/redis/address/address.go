// Package address reads a Redis address as people type it, and keeps its passwords
// out of messages.
package address

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"
)

// The parsers' own errors quote the input, so these stand in for them.
var (
	errURL = errors.New("want host:port or redis://[user:password@]host:port[/db][?option=value], " +
		"with special characters in the password percent-encoded")
	errEscape = errors.New("percent-encode / ? # in the password, and @ after the host")
	errPort   = errors.New("a port must be from 1 to 65535")
)

// Parse is rueidis.ParseURL that also takes an address with no scheme,
// hosts separated by commas, and a password for the Sentinels. It sets the options
// that the library works best with.
func Parse(address string) (rueidis.ClientOption, error) {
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
		return rueidis.ClientOption{}, errEscape
	}
	hostsAt := strings.LastIndex(authority, "@") + 1
	prefix := strings.ToLower(scheme) + "://" + authority[:hostsAt]

	var option rueidis.ClientOption
	var addresses []string
	for host := range strings.SplitSeq(authority[hostsAt:], ",") {
		host = strings.TrimSpace(host)
		parsed, err := rueidis.ParseURL(prefix + host + tail)
		if err != nil || host == "" && scheme != "unix" {
			return rueidis.ClientOption{}, errURL
		}
		if addresses == nil {
			option, addresses = parsed, parsed.InitAddress
		} else {
			addresses = append(addresses, parsed.InitAddress[0])
		}
	}
	if scheme != "unix" && slices.ContainsFunc(addresses, hasBadPort) {
		return rueidis.ClientOption{}, errPort
	}
	option.InitAddress = addresses
	option.DisableCache = true // shopcache needs no CLIENT TRACKING, which some services lack
	option.Dialer.Timeout = cmp.Or(option.Dialer.Timeout, 2*time.Second)
	// Without a timer, a client whose calls all time out never learns of a failover.
	option.ClusterOption.ShardsRefreshInterval = time.Second

	if option.Sentinel.MasterSet != "" {
		_, rawQuery, _ := strings.Cut(tail, "?")
		query, err := url.ParseQuery(rawQuery)
		if err != nil {
			return rueidis.ClientOption{}, errURL
		}
		option.Sentinel.Password = query.Get("sentinel_password")
		option.Sentinel.TLSConfig = option.TLSConfig
		option.Sentinel.TopologyRefreshInterval = time.Second
	}
	return option, nil
}

func hasBadPort(address string) bool {
	_, port, _ := net.SplitHostPort(address)
	n, err := strconv.ParseUint(port, 10, 16)
	return err != nil || n == 0
}

// Redact hides the option's passwords in the text of a connection error. A server
// that does not know a command repeats its arguments.
func Redact(option rueidis.ClientOption, text string) string {
	for _, password := range []string{option.Password, option.Sentinel.Password} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "***")
		}
	}
	return text
}
