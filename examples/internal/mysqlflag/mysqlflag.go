// Package mysqlflag reads the -mysql flag of the example programs, and keeps its
// password out of their messages.
package mysqlflag

import (
	"errors"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// The driver's own errors can quote the password, so these stand in for them.
var (
	errDSN      = errors.New("-mysql: want user:password@tcp(host:port)/database[?option=value], with no mysql:// in front")
	errOption   = errors.New("-mysql: it has an option that the driver no longer takes, such as strict")
	errPassword = errors.New("-mysql: the password goes in front, as user:password@, and not among the options")
	errUser     = errors.New("access denied to a user with no password; -mysql starts with user:password@")
)

// The server's errors for a refused login, which quote the user.
const accessDenied, accessDeniedNoPassword = 1045, 1698

var namesAddress = regexp.MustCompile(`(^|@)(tcp[46]?|unix)\([^@()]+\)/[^/]*$`)

// Parse is mysql.ParseDSN that refuses a DSN for which the driver would choose an address itself.
func Parse(dsn string) (cfg *mysql.Config, err error) {
	defer func() {
		if recover() != nil {
			cfg, err = nil, errOption
		}
	}()
	dsn = strings.TrimSpace(dsn)
	cfg, err = mysql.ParseDSN(dsn)
	if err != nil || strings.HasPrefix(dsn, "mysql://") || !namesAddress.MatchString(dsn) {
		return nil, errDSN
	}
	// An unknown option goes to the server as a SET, whose refusal can repeat it.
	for name := range cfg.Params {
		if strings.EqualFold(name, "password") {
			return nil, errPassword
		}
	}
	return cfg, nil
}

// Redact replaces a refused login's error if the DSN has no password: with the colon
// mistyped, the password is part of the user, whom the server names.
func Redact(cfg *mysql.Config, err error) error {
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	if ok && cfg.Passwd == "" && (refusal.Number == accessDenied || refusal.Number == accessDeniedNoPassword) {
		return errUser
	}
	return err
}
