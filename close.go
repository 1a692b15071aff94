package shopcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/shopcache/shopcache/internal/service"
)

const (
	// closeWithin is above the 4.8 seconds that one of the library's own parts may take.
	closeWithin = 4950 * time.Millisecond
	filtersWait = 4 * time.Second
)

// filter is a part that a Loader's last writes still need: they add their keys to it.
type filter interface {
	MayContain(ctx context.Context, key string) bool
}

// Close closes all parts at the same time, and returns their errors joined. Only
// Bloom filters come last, since Loaders write to them. It returns within five
// seconds, with an error for each part that is still closing.
//
// A nil part is skipped, so a constructor that failed halfway can pass all that it
// has. Close the Redis client and the database afterwards, since the parts use them
// until they are done.
func Close(parts ...io.Closer) error {
	late := make(chan struct{})
	defer time.AfterFunc(closeWithin, func() { close(late) }).Stop()
	patient, cancel := context.WithTimeout(context.Background(), filtersWait)
	defer cancel()

	var others service.Group
	results := make([]chan error, len(parts))
	for i, part := range parts {
		results[i] = make(chan error, 1)
		if _, ok := part.(filter); !ok {
			others.Go(func() { results[i] <- closeUnlessNil(part) })
		}
	}
	others.Wait(patient)
	for i, part := range parts {
		if _, ok := part.(filter); ok {
			go func() { results[i] <- closeUnlessNil(part) }()
		}
	}

	var failures []error
	for i, result := range results {
		select {
		case err := <-result:
			result <- err
		case <-late:
		}
		if len(result) > 0 {
			failures = append(failures, <-result)
		} else {
			failures = append(failures, fmt.Errorf("shopcache: part %d (%T) is still closing after five seconds", i, parts[i]))
		}
	}
	return errors.Join(failures...)
}

func closeUnlessNil(part io.Closer) error {
	if v := reflect.ValueOf(part); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	return part.Close()
}
