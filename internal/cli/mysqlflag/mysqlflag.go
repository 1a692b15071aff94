// Package mysqlflag reads the address of a MySQL server, and keeps its password out of
// messages. The caller brings the driver, go-sql-driver/mysql.
package mysqlflag

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// The driver's own errors can quote the password, so these stand in for them.
var (
	errDSN      = errors.New("want user:password@tcp(host:port)/database[?option=value], with no mysql:// in front")
	errOption   = errors.New("it has an option that the driver no longer takes, such as strict")
	errPassword = errors.New("the password goes in front, as user:password@, and not among the options")
	errUser     = errors.New("access denied to a user with no password; the address starts with user:password@")
)

var (
	namesAddress = regexp.MustCompile(`(^|@)(tcp[46]?|unix)\([^@()]+\)/[^/]*$`)
	// An unknown option goes to the server as a SET, whose refusal can repeat it.
	passwordOption = regexp.MustCompile(`(?i)[?&]password=[^/]*$`)
	// The server's errors for a refused login quote the user.
	refusedLogin = regexp.MustCompile(`\bError (1045|1698)\b`)
)

// Parse calls the driver's ParseDSN, and refuses a DSN for which the driver would choose an
// address itself. Its errors start with field, the name of the flag or the argument.
func Parse[C any](field, dsn string, parse func(string) (*C, error)) (cfg *C, err error) {
	defer func() {
		if recover() != nil {
			err = errOption
		}
		if err != nil {
			cfg, err = nil, fmt.Errorf("%s: %w", field, err)
		}
	}()
	dsn = strings.TrimSpace(dsn)
	cfg, err = parse(dsn)
	switch {
	case err != nil || strings.HasPrefix(dsn, "mysql://") || !namesAddress.MatchString(dsn):
		return nil, errDSN
	case passwordOption.MatchString(dsn):
		return nil, errPassword
	}
	return cfg, nil
}

// Redact replaces a refused login's error if the DSN has no password: with the colon
// mistyped, the password is part of the user, whom the server names.
func Redact(password string, err error) error {
	if err != nil && password == "" && refusedLogin.MatchString(err.Error()) {
		return errUser
	}
	return err
}
