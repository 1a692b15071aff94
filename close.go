package shopcache

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"
)

// closeWithin is above the 4.8 seconds that one of the library's own parts may take.
const closeWithin = 4950 * time.Millisecond

// Close closes all parts at the same time, and returns their errors joined. It
// returns within five seconds, with an error for each part that is still closing.
//
// A nil part is skipped, so a constructor that failed halfway can pass all that it
// has. Close the Redis client and the database afterwards, since the parts use them
// until they are done.
func Close(parts ...io.Closer) error {
	results := make([]chan error, len(parts))
	for i, part := range parts {
		results[i] = make(chan error, 1)
		go func() { results[i] <- closeUnlessNil(part) }()
	}

	late := make(chan struct{})
	defer time.AfterFunc(closeWithin, func() { close(late) }).Stop()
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
