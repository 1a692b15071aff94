package redistest

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/testkit/miniserver"
)

// Kind is a way to deploy Redis.
type Kind int

// The kinds of server.
const (
	Mini    Kind = iota // miniredis, inside this process
	Single              // one redis-server
	Cluster             // a Cluster of three primaries
)

// String returns the name of the kind's subtest.
func (k Kind) String() string {
	switch k {
	case Mini:
		return "miniredis"
	case Single:
		return "server"
	case Cluster:
		return "cluster"
	}
	return fmt.Sprintf("Kind(%d)", int(k))
}

// Server is a running deployment of Redis.
type Server struct {
	kind      Kind
	shared    bool
	mini      *miniserver.Server // for Mini
	primaries []*node            // for the other kinds
}

// Launch starts an empty server and returns once it serves commands, which for
// a Cluster takes a little over two seconds. args go to each redis-server, as
// in "--maxmemory", "8mb". The caller must call Close; tests use [Start].
func Launch(kind Kind, args ...string) (*Server, error) {
	s := &Server{kind: kind}
	var err error
	switch kind {
	case Mini:
		if len(args) > 0 {
			return nil, errors.New("launch miniredis: it takes no arguments")
		}
		s.mini, err = miniserver.Start()
	case Single:
		err = s.addPrimary(args)
	case Cluster:
		err = s.formCluster(clusterPrimaries, args)
	default:
		err = errors.New("no such kind")
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("launch %s: %w", kind, err)
	}
	return s, nil
}

func (s *Server) addPrimary(args []string) error {
	n, err := launchNode(s.kind == Cluster, args)
	if err != nil {
		return err
	}
	s.primaries = append(s.primaries, n)
	return nil
}

// Close stops the server and removes its files. It may be called again.
func (s *Server) Close() {
	if s.mini != nil {
		s.mini.Close()
	}
	for _, n := range s.primaries {
		n.remove()
	}
}

// Kind returns the kind of the server.
func (s *Server) Kind() Kind { return s.kind }

// Addrs returns the host:port of each primary, in the order of their slots.
// Wherever a primary is given by number, the number is an index into this list.
func (s *Server) Addrs() []string {
	if s.kind == Mini {
		return []string{s.mini.Addr()}
	}
	addrs := make([]string, len(s.primaries))
	for i, n := range s.primaries {
		addrs[i] = n.addr()
	}
	return addrs
}

// URL returns an address for rueidis.ParseURL.
func (s *Server) URL() string {
	addrs := s.Addrs()
	query := url.Values{"addr": addrs[1:]}
	address := url.URL{Scheme: "redis", Host: addrs[0]}
	if s.kind == Mini {
		query.Set("protocol", "2")
		query.Set("client_cache", "0")
	} else if secrets != nil {
		address.Scheme, address.User = "rediss", url.UserPassword("", secrets.password)
		query.Set("skip_verify", "true") // a URL cannot carry the certificate
	}
	address.RawQuery = query.Encode()
	return address.String()
}

// ClientOption returns options that connect to the server: for a real one,
// rueidis's defaults with any password and TLS. A client takes miniredis for a
// Cluster, and so checks hash tags.
func (s *Server) ClientOption() rueidis.ClientOption {
	if s.kind == Mini {
		return s.mini.ClientOption()
	}
	return optionFor(s.Addrs()...)
}

// Kill ends primary i of a real server with SIGKILL and waits until it is gone.
// It panics on miniredis and on a shared server.
func (s *Server) Kill(i int) { s.killable(i).kill() }

// Restart kills primary i if it is running, starts it on the same port with no
// data, and returns once it serves commands. It panics where Kill does, and if
// the process does not come back.
func (s *Server) Restart(i int) {
	n := s.killable(i)
	err := n.restart()
	if err == nil && s.kind == Cluster {
		err = awaitCluster(n)
	}
	if err != nil {
		panic(fmt.Sprintf("redistest: restart primary %d: %v", i, err))
	}
}

func (s *Server) killable(i int) *node {
	if s.kind == Mini || s.shared {
		panic("redistest: killing and replicating need a real server of the test's own")
	}
	return s.primaries[i]
}
