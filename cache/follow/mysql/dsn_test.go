package mysql

import (
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/cli/mysqlflag"
)

func TestADSNMustNameItsAddress(t *testing.T) {
	for dsn, ok := range map[string]bool{
		"u:p/(@)@tcp(db:3306)/shop?tls=true": true, "u@unix(/run/db.sock)/": true, "u@tcp([::1]:3306)/shop": true,
		"u:p@/shop": false, "/": false, "u@tcp/shop": false, "u@tcp()/shop": false, "u@unix/shop": false, "db:3306": false,
	} {
		_, err := mysqlflag.Parse("-mysql", dsn, mysql.ParseDSN)
		assert.Equal(t, ok, err == nil, dsn)
	}
}

func TestARefusedUserIsNamedOnlyBesideAPassword(t *testing.T) {
	refusal := &mysql.MySQLError{Number: 1045, Message: "Access denied for user 'shop;secret'"}
	require.ErrorContains(t, mysqlflag.Redact("", refusal), "a user with no password")
	assert.Same(t, refusal, mysqlflag.Redact("p", refusal))
}
