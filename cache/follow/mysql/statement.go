package mysql

import (
	"regexp"
	"slices"
	"strings"
)

// statement is SQL from the log, cut into tokens. No parser knows every server's
// grammar, so the rule leans to the safe side: a statement changes each table that
// it names, unless it is of a kind that is known not to.
type statement struct {
	schema string // the session's default
	tokens []token
}

type token struct {
	text   string // without quotes; empty for a string
	quoted bool
}

func (t token) isOneOf(keywords ...string) bool {
	return !t.quoted && slices.ContainsFunc(keywords, func(word string) bool { return strings.EqualFold(t.text, word) })
}

func lexer(quotedText string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)/\*M?!\d*|\*/|/\*.*?\*/|(?:#|--[\x00-\x09\x0b-\x20])[^\n]*|` + // the server runs what is in /*! */
		"`(?:[^`]|``)*`|" + quotedText + `|[\w$[:^ascii:]]+|\S`)
}

var (
	withEscapes    = lexer(`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.|"")*"`)
	withoutEscapes = lexer(`'[^']*'|"(?:[^"]|"")*"`)
)

// readings returns two if the query's meaning depends on NO_BACKSLASH_ESCAPES.
func readings(schema, query string) []statement {
	all := []statement{{schema, tokenize(withEscapes, query)}}
	if strings.Contains(query, `\`) {
		all = append(all, statement{schema, tokenize(withoutEscapes, query)})
	}
	return all
}

func tokenize(lexer *regexp.Regexp, query string) (tokens []token) {
	for _, text := range lexer.FindAllString(query, -1) {
		switch first := text[:1]; {
		case first == "#" || text == "*/" || strings.HasPrefix(text, "/*") || strings.HasPrefix(text, "--"):
		case first == "'":
			tokens = append(tokens, token{quoted: true})
		case len(text) > 1 && (first == "`" || first == `"`): // a name under ANSI_QUOTES
			tokens = append(tokens, token{strings.ReplaceAll(text[1:len(text)-1], first+first, first), true})
		default:
			tokens = append(tokens, token{text: text})
		}
	}
	return tokens
}

// changes says how the statement may have changed the table's rows, or returns "".
func (s statement) changes(m name) (cause string) {
	verb := s.at(0)
	switch {
	case verb.isOneOf("SET") && s.at(1).isOneOf("STATEMENT"): // SET STATEMENT variables FOR another
		if i := slices.IndexFunc(s.tokens, func(t token) bool { return t.isOneOf("FOR") }); i >= 0 {
			return statement{s.schema, s.tokens[i+1:]}.changes(m)
		}
	case verb.isOneOf("ANALYZE") && s.at(1).isOneOf("TABLE", "TABLES"),
		verb.isOneOf("BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "XA", "GRANT", "REVOKE", "FLUSH", "OPTIMIZE"):
		return ""
	case verb.isOneOf("CREATE", "ALTER", "DROP"):
		object := s.at(slices.IndexFunc(s.tokens, func(t token) bool {
			return t.isOneOf("TABLE", "TABLES", "DATABASE", "SCHEMA", "TEMPORARY", "INDEX", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "USER", "ROLE")
		}))
		if object.isOneOf("DATABASE", "SCHEMA") && (verb.isOneOf("DROP") || s.at(2).isOneOf("REPLACE")) &&
			slices.ContainsFunc(s.tokens, func(t token) bool { return strings.EqualFold(t.text, m.schema) }) {
			return "its database was dropped"
		}
		if !object.isOneOf("TABLE", "TABLES") {
			return ""
		}
	}
	switch {
	case !s.names(m):
		return ""
	case verb.isOneOf("INSERT", "UPDATE", "DELETE", "REPLACE"):
		return errStatement.Error()
	case verb.isOneOf("TRUNCATE", "CREATE", "ALTER", "DROP", "RENAME", "REPAIR"):
		return strings.ToUpper(verb.text) + " named it"
	}
	return "a statement named it"
}

func (s statement) names(m name) bool {
	for i, t := range s.tokens {
		schema, before := s.schema, s.at(i-1)
		if before.isOneOf(".") && !s.at(i-2).isOneOf("TRUNCATE", "TABLE") { // ".name" is in the default database
			schema, before = s.at(i-2).text, s.at(i-3)
		}
		if m.is(name{schema, t.text}) && !before.isOneOf("REFERENCES", "LIKE") {
			return true
		}
	}
	return false
}

// at returns the zero token outside the statement.
func (s statement) at(i int) token {
	if i < 0 || i >= len(s.tokens) {
		return token{}
	}
	return s.tokens[i]
}
