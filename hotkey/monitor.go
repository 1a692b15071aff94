package hotkey

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/shopcache/shopcache/internal/errs"
)

// lineBytes is how much of a command is looked at. Keys past it are not counted.
const lineBytes = 256 << 10

// monitor hands each line of MONITOR to visit, for d. rueidis cannot carry that
// command, since its lines would pass for the replies to others.
func monitor(ctx context.Context, option rueidis.ClientOption, addr string, d time.Duration, visit func(line string)) error {
	conn, err := dial(ctx, option, addr)
	if err != nil {
		return errs.Wrap(ErrUnavailable, err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	lines := bufio.NewReaderSize(conn, lineBytes)

	err = conn.SetDeadline(time.Now().Add(setupTimeout))
	if err == nil {
		err = startMonitor(conn, lines, option)
	}
	if errors.Is(err, ErrRefused) {
		return err
	}
	if err != nil {
		return errs.Wrap(ErrUnavailable, cmp.Or(ctx.Err(), err))
	}

	err = conn.SetDeadline(time.Now().Add(d))
	for continued := false; err == nil; {
		var line []byte
		var cut bool
		line, cut, err = lines.ReadLine()
		if err == nil && !continued {
			visit(string(line))
		}
		continued = cut
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return errs.Wrap(ErrUnavailable, cmp.Or(ctx.Err(), err))
}

func dial(ctx context.Context, option rueidis.ClientOption, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	switch {
	case option.DialCtxFn != nil:
		return option.DialCtxFn(ctx, addr, &option.Dialer, option.TLSConfig)
	case option.DialFn != nil:
		return option.DialFn(addr, &option.Dialer, option.TLSConfig)
	case option.TLSConfig != nil:
		return (&tls.Dialer{NetDialer: &option.Dialer, Config: option.TLSConfig}).DialContext(ctx, "tcp", addr)
	}
	return option.Dialer.DialContext(ctx, "tcp", addr)
}

func startMonitor(conn net.Conn, replies *bufio.Reader, option rueidis.ClientOption) error {
	credentials := rueidis.AuthCredentials{Username: option.Username, Password: option.Password}
	if option.AuthCredentialsFn != nil {
		var err error
		if credentials, err = option.AuthCredentialsFn(rueidis.AuthCredentialsContext{Address: conn.RemoteAddr()}); err != nil {
			return err
		}
	}
	if credentials.Username != "" || credentials.Password != "" {
		refusal, err := exchange(conn, replies, "AUTH", cmp.Or(credentials.Username, "default"), credentials.Password)
		if refusal != "" {
			return refusedLogin(refusal)
		}
		if err != nil {
			return err
		}
	}
	refusal, err := exchange(conn, replies, "MONITOR")
	if refusal != "" {
		return fmt.Errorf("%w MONITOR: %q", ErrRefused, refusal)
	}
	return err
}

// exchange sends a command, and returns the text of its reply if that is an error.
func exchange(conn net.Conn, replies *bufio.Reader, words ...string) (refusal string, err error) {
	request := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	if _, err := conn.Write(request); err != nil {
		return "", err
	}
	line, _, err := replies.ReadLine()
	if refusal, refused := strings.CutPrefix(string(line), "-"); refused {
		return refusal, nil
	}
	return "", err
}

// parseMonitorLine reads `+<time> [<database> <client>] "word" "word"...`, whose
// escapes are among Go's. Of a line that was cut short it returns the whole words.
func parseMonitorLine(line string) (database int, words []string, ok bool) {
	_, rest, _ := strings.Cut(line, " [")
	number, rest, _ := strings.Cut(rest, " ")
	database, err := strconv.Atoi(number)
	start := strings.Index(rest, `] "`)
	if err != nil || start < 0 {
		return 0, nil, false
	}
	for rest = rest[start+1:]; strings.HasPrefix(rest, ` "`); {
		quoted, err := strconv.QuotedPrefix(rest[1:])
		if err != nil {
			break
		}
		word, _ := strconv.Unquote(quoted)
		words, rest = append(words, word), rest[1+len(quoted):]
	}
	return database, words, len(words) > 0
}
