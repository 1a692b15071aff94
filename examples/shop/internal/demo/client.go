package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"
)

const maxAttempts = 10

// client talks to one instance.
type client struct {
	http *http.Client
	url  string
}

// fleet is the instances that make up one shop.
type fleet []client

// call sends a request and decodes the answer, whose status must be one of those wanted.
func call[T any](ctx context.Context, c client, method, path, body string, wanted ...int) (answer T, status int, err error) {
	got, err := c.send(ctx, method, path, body, wanted...)
	if err != nil {
		return answer, 0, err
	}
	if err := json.Unmarshal(got.body, &answer); err != nil {
		return answer, 0, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return answer, got.status, nil
}

// insist is call, sent again for as long as the answer has a Retry-After.
func insist[T any](ctx context.Context, c client, method, path, body string, wanted ...int) (answer T, err error) {
	got, err := retry(ctx, maxAttempts, func() (response, error) { return c.send(ctx, method, path, body, wanted...) })
	if err != nil {
		return answer, err
	}
	if got.retryAfter != 0 {
		return answer, fmt.Errorf("%s %s: the shop still said to wait after %d attempts", method, path, maxAttempts)
	}
	err = json.Unmarshal(got.body, &answer)
	return answer, err
}

// retry sends up to so many times, waiting out each Retry-After, and returns the last answer.
func retry(ctx context.Context, attempts int, send func() (response, error)) (response, error) {
	for {
		got, err := send()
		if attempts--; attempts == 0 || got.retryAfter == 0 || err != nil {
			return got, err
		}
		if err := sleep(ctx, got.retryAfter); err != nil {
			return response{}, err
		}
	}
}

// response is an answer that need not be JSON.
type response struct {
	status     int
	retryAfter time.Duration
	body       []byte
}

func (c client) send(ctx context.Context, method, path, body string, wanted ...int) (response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewBufferString(body))
	if err != nil {
		return response{}, err
	}
	got, err := c.http.Do(request)
	if err != nil {
		return response{}, err
	}
	defer func() { _ = got.Body.Close() }()
	text, err := io.ReadAll(got.Body)
	if err != nil {
		return response{}, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if !slices.Contains(wanted, got.StatusCode) {
		return response{}, fmt.Errorf("%s %s: unexpected answer %s: %s", method, path, got.Status, bytes.TrimSpace(text))
	}
	seconds, _ := strconv.Atoi(got.Header.Get("Retry-After")) // most answers have none
	return response{got.StatusCode, time.Duration(seconds) * time.Second, text}, nil
}
