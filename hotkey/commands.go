package hotkey

import (
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// keySpec says where a command has some of its keys, as COMMAND describes it.
type keySpec struct {
	// The search begins at index, or just after keyword, which is looked for from startFrom.
	index, startFrom int
	keyword          string
	// Keys then run to lastKey, or their number stands at countAt and they start at firstKey.
	counted                                 bool
	lastKey, limit, countAt, firstKey, step int
}

// commandTable has the key specs of each command, and of subcommands as "command|subcommand".
type commandTable map[string][]keySpec

func newCommandTable(described []rueidis.RedisMessage) commandTable {
	table := commandTable{}
	table.add(described)
	// A script's keys are counted in the commands that it runs.
	for _, name := range []string{"eval", "evalsha", "eval_ro", "evalsha_ro", "fcall", "fcall_ro"} {
		delete(table, name)
	}
	return table
}

func (t commandTable) add(described []rueidis.RedisMessage) {
	for _, description := range described {
		fields, _ := description.ToArray()
		if len(fields) < 10 {
			continue
		}
		name, _ := fields[0].ToString()
		specs, _ := fields[8].ToArray()
		for _, message := range specs {
			if spec, ok := parseKeySpec(message); ok {
				t[name] = append(t[name], spec)
			}
		}
		subcommands, _ := fields[9].ToArray()
		t.add(subcommands)
	}
}

func parseKeySpec(message rueidis.RedisMessage) (keySpec, bool) {
	parts, _ := message.AsMap()
	flags := parts["flags"]
	names, _ := flags.AsStrSlice()
	section := func(name string) map[string]rueidis.RedisMessage {
		outer := parts[name]
		fields, _ := outer.AsMap()
		inner := fields["spec"]
		spec, _ := inner.AsMap()
		return spec
	}
	begin, find := section("begin_search"), section("find_keys")
	number := func(from map[string]rueidis.RedisMessage, name string) int {
		field := from[name]
		n, _ := field.ToInt64()
		return int(n)
	}
	spec := keySpec{
		index: number(begin, "index"), startFrom: number(begin, "startfrom"),
		lastKey: number(find, "lastkey"), limit: number(find, "limit"), step: number(find, "keystep"),
		countAt: number(find, "keynumidx"), firstKey: number(find, "firstkey"),
	}
	_, spec.counted = find["keynumidx"]
	if keyword, named := begin["keyword"]; named {
		spec.keyword, _ = keyword.ToString()
	}
	return spec, len(begin) > 0 && spec.step > 0 && !slices.Contains(names, "not_key")
}

// eachKey visits the keys among a command's words.
func (t commandTable) eachKey(words []string, visit func(key string)) {
	name := strings.ToLower(words[0])
	specs, known := t[name]
	if !known && len(words) > 1 {
		specs = t[name+"|"+strings.ToLower(words[1])]
	}
	for _, spec := range specs {
		first, last := spec.span(words)
		for i := first; i > 0 && i <= last && i < len(words); i += spec.step {
			visit(words[i])
		}
	}
}

// span returns the indexes of the first key and the last. The first is 0 if there is none.
func (s keySpec) span(words []string) (first, last int) {
	first = s.index
	if s.keyword != "" {
		i, direction := s.startFrom, 1
		if i < 0 {
			i, direction = len(words)+i, -1
		}
		for first = 0; first == 0 && i > 0 && i < len(words); i += direction {
			if strings.EqualFold(words[i], s.keyword) {
				first = i + 1
			}
		}
	}
	switch {
	case first <= 0 || first+s.countAt >= len(words):
		return 0, 0
	case s.counted:
		count, _ := strconv.Atoi(words[first+s.countAt])
		return first + s.firstKey, first + s.firstKey + (min(max(count, 0), len(words))-1)*s.step
	case s.lastKey >= 0:
		return first, first + s.lastKey
	case s.limit > 1:
		return first, first + (len(words)-first)/s.limit + s.lastKey
	}
	return first, len(words) + s.lastKey
}
