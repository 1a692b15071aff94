package service_test

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/service"
)

func explode() (err error) {
	defer service.Recover(&err, "the job")
	panic("boom")
}

func TestTroubleLogsEachChangeOfStateOnce(t *testing.T) {
	var log strings.Builder
	trouble := service.Trouble{Logger: slog.New(slog.NewTextHandler(&log, nil)), Begins: "fails", Ends: "works"}
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	trouble.Note(ended, io.ErrClosedPipe)
	for _, err := range []error{nil, io.EOF, io.EOF, explode(), explode(), io.EOF, nil, nil} {
		trouble.Note(t.Context(), err)
	}

	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	require.Len(t, lines, 3)
	assert.Contains(t, lines[0], "level=WARN msg=fails error=EOF")
	assert.Contains(t, lines[1], `level=ERROR msg=fails error="panic in the job: boom"`)
	assert.Contains(t, lines[1], "service_test.explode")
	assert.Contains(t, lines[2], "level=INFO msg=works")
}
