package backend

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"
)

// HTTPServer is a handler being served.
type HTTPServer struct {
	// URL has the port that was really bound, and no trailing slash.
	URL string
	// Loopback is whether only this machine can reach it.
	Loopback bool

	server *http.Server
	done   chan struct{}
	err    error
}

// Serve listens on addr and serves handler until Close.
func Serve(ctx context.Context, addr string, handler http.Handler) (*HTTPServer, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	bound, isTCP := listener.Addr().(*net.TCPAddr)
	s := &HTTPServer{
		URL:      "http://" + listener.Addr().String(),
		Loopback: isTCP && bound.IP.IsLoopback(),
		server: &http.Server{
			Handler:        handler,
			ReadTimeout:    10 * time.Second,
			WriteTimeout:   30 * time.Second,
			IdleTimeout:    2 * time.Minute,
			MaxHeaderBytes: 64 << 10,
		},
		done: make(chan struct{}),
	}
	go func() {
		defer close(s.done)
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.err = err
		}
	}()
	return s, nil
}

// Done is closed when the server stops accepting. Close then returns the cause.
func (s *HTTPServer) Done() <-chan struct{} { return s.done }

// Close gives running requests two seconds, then cuts their connections.
func (s *HTTPServer) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close() // it reports only on the listener, which is closed already
	}
	<-s.done
	return s.err
}
