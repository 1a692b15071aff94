package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
)

// client talks to one instance.
type client struct {
	http *http.Client
	url  string
}

// fleet is the instances that make up one shop.
type fleet []client

// call sends a request and decodes the answer, whose status must be one of those wanted.
func call[T any](ctx context.Context, c client, method, path, body string, wanted ...int) (answer T, status int, err error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewBufferString(body))
	if err != nil {
		return answer, 0, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer, 0, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, 0, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if !slices.Contains(wanted, response.StatusCode) {
		return answer, 0, fmt.Errorf("%s %s: unexpected answer %s: %s", method, path, response.Status, bytes.TrimSpace(text))
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		return answer, 0, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return answer, response.StatusCode, nil
}
