package command

import "embed"

// Join makes one script of the named files in an embedded folder "lua". It is for
// package variables: a missing file panics, which fails every test.
func Join(sources embed.FS, names ...string) *Script {
	parts := make([]string, len(names))
	for i, name := range names {
		source, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		parts[i] = string(source)
	}
	return NewScript(parts...)
}
